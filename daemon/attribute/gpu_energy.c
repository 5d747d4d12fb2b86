#include "attribute/gpu_energy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/each.h"
#include "model/units.h"

/* Idle power is the median of this many readings, which a program too brief to be seen leaves. */
#define IDLE_READINGS 15
/* A GPU keeps its clocks up for a while after its last process. */
#define COOLING_NS (5 * NS_PER_S)
/* A meter and the list of processes are read apart, so either may be a window late. */
#define REPORT_KEPT_WINDOWS 2
/* A process that holds a GPU keeps it out of its lowest power state, even without kernels. */
#define HOLDING_SHARE 0.001

/* Assumed relative errors: of idle power after one reading; of a GPU's energy while its idle power
 * is unknown; and of the ratio of two processes' power, with their utilisation and without. */
#define IDLE_ERROR 0.1
#define UNKNOWN_IDLE_ERROR 0.25
#define RATIO_ERROR 0.5
#define EVEN_RATIO_ERROR 1.0

struct gpu {
    double idle_w[IDLE_READINGS];
    unsigned idle_readings;
    int64_t cooling_ns;
    GArray *clients; /* of the latest reports, or NULL */
    bool is_even;
    unsigned age_windows;
};

struct gpu_energy {
    GHashTable *gpus; /* by number */
};

static void gpu_free(void *data)
{
    struct gpu *gpu = data;

    g_clear_pointer(&gpu->clients, g_array_unref);
    g_free(gpu);
}

struct gpu_energy *gpu_energy_new(void)
{
    struct gpu_energy *energy = g_new(struct gpu_energy, 1);

    energy->gpus = g_hash_table_new_full(NULL, NULL, NULL, gpu_free);
    return energy;
}

void gpu_energy_free(struct gpu_energy *energy)
{
    g_hash_table_unref(energy->gpus);
    g_free(energy);
}

static struct gpu *find_gpu(struct gpu_energy *energy, int32_t number)
{
    struct gpu *gpu = g_hash_table_lookup(energy->gpus, GINT_TO_POINTER(number));

    if (!gpu) {
        gpu = g_new0(struct gpu, 1);
        g_hash_table_insert(energy->gpus, GINT_TO_POINTER(number), gpu);
    }
    return gpu;
}

static void learn_idle(struct gpu *gpu, double power_w)
{
    gpu->idle_w[gpu->idle_readings++ % IDLE_READINGS] = power_w;
}

static int by_power(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double idle_power_w(const struct gpu *gpu, double *error_w)
{
    unsigned count = MIN(gpu->idle_readings, IDLE_READINGS);
    double sorted_w[IDLE_READINGS];

    memcpy(sorted_w, gpu->idle_w, sizeof sorted_w);
    qsort(sorted_w, count, sizeof *sorted_w, by_power);
    double median_w = sorted_w[(count - 1) / 2];

    /* Idle power drifts with temperature, so more readings do not remove their spread. */
    *error_w = hypot((sorted_w[count * 3 / 4] - sorted_w[count / 4]) / 2,
                     IDLE_ERROR * median_w / sqrt(count));
    return median_w;
}

static struct gpu_row *find_row(struct window *window, int64_t process, int32_t gpu)
{
    struct gpu_row new = { process, gpu, .memory_bytes = GPU_UNKNOWN };

    EACH (struct gpu_row, row, window->gpus) {
        if (row->process == process && row->gpu == gpu)
            return row;
    }
    g_array_append_val(window->gpus, new);
    return &g_array_index(window->gpus, struct gpu_row, window->gpus->len - 1);
}

static void take_report(struct gpu *gpu, const struct gpu_report *report, struct window *window)
{
    if (gpu->age_windows || !gpu->clients) {
        g_clear_pointer(&gpu->clients, g_array_unref);
        gpu->clients = g_array_new(FALSE, FALSE, sizeof(struct gpu_client));
    }
    gpu->age_windows = 0;
    gpu->is_even = report->is_even;
    g_array_append_vals(gpu->clients, report->clients->data, report->clients->len);
    gpu->cooling_ns = report->clients->len ? COOLING_NS : MAX(gpu->cooling_ns - report->span_ns, 0);
    if (report->vacant_w > 0 && !gpu->idle_readings)
        learn_idle(gpu, report->vacant_w);
    EACH (struct gpu_client, client, report->clients) {
        if (!client->process)
            continue;
        struct gpu_row *row = find_row(window, client->process, report->gpu);

        row->memory_bytes = MAX(row->memory_bytes, client->memory_bytes);
        if (client->busy_share != GPU_UNKNOWN) {
            row->rated_ns += report->span_ns;
            row->busy_ns += client->busy_share * report->span_ns;
        }
        if (report->is_even)
            window_add_loss(window, client->process, LOSS_GPU_SHARES, 1);
    }
}

static double weight_of(const struct gpu_client *client)
{
    return MAX(client->busy_share, 0) + HOLDING_SHARE;
}

static double split_error_uj(const struct gpu *gpu, int64_t above_uj, double share)
{
    return above_uj * share * (1 - share) * (gpu->is_even ? EVEN_RATIO_ERROR : RATIO_ERROR);
}

/* Each client gets the growth of a running share, so that rounding loses nothing. */
static void charge_clients(const struct gpu *gpu, const struct meter_step *step,
                           struct energy_row *sums, struct window *window)
{
    int64_t above_uj = sums->other_uj, given_uj = 0;
    double total = 0, so_far = 0;

    EACH (struct gpu_client, client, gpu->clients)
        total += weight_of(client);
    EACH (struct gpu_client, client, gpu->clients) {
        double share = weight_of(client) / total;

        so_far += weight_of(client);
        int64_t share_uj = (int64_t)(above_uj * (so_far / total)) - given_uj;

        given_uj += share_uj;
        if (!client->process)
            continue;
        struct gpu_row *row = find_row(window, client->process, step->domain->gpu);

        row->in_total = step->domain->in_total;
        row->is_metered = true;
        row->energy_uj += share_uj;
        row->idle_uj += sums->idle_uj / gpu->clients->len;
        row->error_uj += hypot(share * sums->idle_error_uj, split_error_uj(gpu, above_uj, share));
        sums->attributed_uj += share_uj;
        sums->other_uj -= share_uj;
    }
    if (above_uj)
        sums->other_error_uj = split_error_uj(gpu, above_uj, (double)sums->other_uj / above_uj);
}

static void split_step(struct gpu *gpu, const struct meter_step *step, struct window *window)
{
    struct energy_row row = { .domain = step->domain->name,
                              .in_total = step->domain->in_total,
                              .span_ns = step->end_ns - step->start_ns,
                              .resolution_uj = step->domain->resolution_uj };
    double span_s = (double)row.span_ns / NS_PER_S, error_w;

    /* A scrap of a second is mostly the counter's rounding. */
    if (gpu->clients && !gpu->cooling_ns && span_s > 0.5)
        learn_idle(gpu, step->energy_uj / span_s / UJ_PER_J);
    if (gpu->idle_readings) {
        row.idle_uj = fmin(idle_power_w(gpu, &error_w) * span_s * UJ_PER_J, step->energy_uj);
        row.idle_error_uj = error_w * span_s * UJ_PER_J;
    } else {
        row.unfitted_ns = row.span_ns;
        row.idle_error_uj = UNKNOWN_IDLE_ERROR * step->energy_uj;
    }
    row.other_uj = step->energy_uj - row.idle_uj;
    if (gpu->clients)
        charge_clients(gpu, step, &row, window);
    g_array_append_val(window->energy, row);
}

static void age_report(void *number, void *data, void *unused)
{
    struct gpu *gpu = data;

    if (++gpu->age_windows > REPORT_KEPT_WINDOWS)
        g_clear_pointer(&gpu->clients, g_array_unref);
}

void gpu_energy_split(struct gpu_energy *energy, struct batch *batch)
{
    g_hash_table_foreach(energy->gpus, age_report, NULL);
    EACH (struct gpu_report, report, batch->gpu_reports)
        take_report(find_gpu(energy, report->gpu), report, batch->window);
    EACH (struct meter_step, step, batch->meter_steps) {
        if (step->domain->gpu != GPU_NONE)
            split_step(find_gpu(energy, step->domain->gpu), step, batch->window);
    }
}
