#include "attribute/attribute.h"

#include "attribute/cpu_time.h"
#include "attribute/fallback.h"
#include "attribute/gpu_energy.h"
#include "model/each.h"

struct attribution {
    struct gpu_energy *gpus;
};

struct attribution *attribution_new(void)
{
    struct attribution *attribution = g_new0(struct attribution, 1);

    attribution->gpus = gpu_energy_new();
    return attribution;
}

void attribution_free(struct attribution *attribution)
{
    gpu_energy_free(attribution->gpus);
    g_free(attribution);
}

static void add_code_rows(struct batch *batch)
{
    struct window *window = batch->window;
    struct code_row *row;

    g_array_set_size(window->code, batch->samples->len + batch->remainders->len);
    row = (void *)window->code->data;
    EACH (struct sample, sample, batch->samples) {
        *row++ = (struct code_row){
            .usage = { .series = { subject_counted_as(sample->subject)->process,
                                   phase_path_ref(sample->path),
                                   sample->subject->pool ? 0 : sample->tid },
                       .event = sample->event,
                       .cpu = sample->cpu,
                       .samples = 1,
                       .amount = sample->weight },
            .time_s = window->time_s,
            .leaf = { g_steal_pointer(&sample->mapping), sample->address },
            .callers = g_steal_pointer(&sample->callers),
            .time_ns = sample->time_ns,
            .site = sample->site,
            .owner = subject_counted_as(sample->subject)->owner,
            .ancestors = sample->ancestors,
            .is_unplaced = sample->is_unplaced,
            .families = sample->subject->families,
        };
    }
    EACH (struct remainder, remainder, batch->remainders) {
        *row++ = (struct code_row){
            .usage = { .series = { subject_counted_as(remainder->subject)->process },
                       .event = remainder->event,
                       .cpu = CPU_NONE,
                       .amount = remainder->amount },
            .time_s = window->time_s,
            .owner = subject_counted_as(remainder->subject)->owner,
        };
    }
}

static void add_metering(struct batch *batch)
{
    struct metering *metering = &batch->window->metering;

    g_array_append_vals(metering->steps, batch->meter_steps->data, batch->meter_steps->len);
    metering->period_ns = batch->period_ns;
    metering->cpus = batch->cpus;
}

void attribution_sum(struct window *window)
{
    g_autoptr(GHashTable) places = g_hash_table_new(usage_row_hash, usage_row_equal);

    EACH (struct code_row, row, window->code) {
        guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, &row->usage));

        if (place) {
            usage_row_add(&g_array_index(window->usage, struct usage_row, place - 1), &row->usage);
            continue;
        }
        phase_path_ref(row->usage.series.path);
        g_array_append_val(window->usage, row->usage);
        g_hash_table_insert(places, &row->usage, GUINT_TO_POINTER(window->usage->len));
    }
}

struct window *attribution_close(struct attribution *attribution, struct batch *batch)
{
    fallback_place_samples(batch);
    cpu_time_reconcile(batch);
    add_code_rows(batch);
    add_metering(batch);
    gpu_energy_split(attribution->gpus, batch);
    return g_steal_pointer(&batch->window);
}
