#include "attribute/energy.h"

#include "attribute/idle_fit.h"
#include "model/each.h"
#include "model/units.h"

GHashTable *energy_fits_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
}

static struct idle_fit *fit_of(GHashTable *fits, const char *domain)
{
    struct idle_fit *fit = g_hash_table_lookup(fits, domain);

    if (!fit) {
        fit = g_new0(struct idle_fit, 1);
        g_hash_table_insert(fits, (char *)domain, fit);
    }
    return fit;
}

/* amount × part / whole, where the product may pass 64 bits. */
static int64_t share_of(int64_t amount, int64_t part, int64_t whole)
{
    return whole ? (__int128)amount * part / whole : 0;
}

static struct energy_row split_step(struct idle_fit *fit, const struct meter_step *step,
                                    int64_t window_ns, int64_t ours_ns, int64_t busy_ns)
{
    struct energy_row row = { step->domain->name, step->domain->in_total,
                              step->end_ns - step->start_ns };
    double span_s = (double)row.span_ns / NS_PER_S;

    /* The load is only known for the window, and a scrap of one is mostly the meter's rounding. */
    if (window_ns > NS_PER_S / 4 && ABS(row.span_ns - window_ns) < window_ns / 10)
        idle_fit_add(fit, (double)busy_ns / window_ns, step->energy_uj / span_s / UJ_PER_J, span_s);
    if (fit->is_known)
        row.idle_uj = MIN(fit->idle_w * span_s * UJ_PER_J, step->energy_uj);
    else
        row.unfitted_ns = row.span_ns;
    row.attributed_uj = share_of(step->energy_uj - row.idle_uj, ours_ns, busy_ns);
    row.other_uj = step->energy_uj - row.idle_uj - row.attributed_uj;
    return row;
}

/* Each row gets the growth of a running share, so that rounding loses nothing. */
static void charge_rows(struct window *window, int64_t ours_ns, int64_t energy_uj, int64_t idle_uj)
{
    int64_t so_far_ns = 0, charged_uj = 0, charged_idle_uj = 0;

    EACH (struct code_row, row, window->code) {
        if (row->usage.event != EVENT_CPU_CLOCK)
            continue;
        so_far_ns += row->usage.amount;
        row->usage.energy_uj = share_of(energy_uj, so_far_ns, ours_ns) - charged_uj;
        row->usage.idle_uj = share_of(idle_uj, so_far_ns, ours_ns) - charged_idle_uj;
        charged_uj += row->usage.energy_uj;
        charged_idle_uj += row->usage.idle_uj;
    }
}

void energy_split(GHashTable *fits, struct batch *batch)
{
    struct window *window = batch->window;
    int64_t ours_ns = 0, attributed_uj = 0, idle_uj = 0;

    if (!batch->meter_steps->len)
        return;
    EACH (struct code_row, row, window->code) {
        if (row->usage.event == EVENT_CPU_CLOCK)
            ours_ns += row->usage.amount;
    }
    EACH (struct meter_step, step, batch->meter_steps) {
        if (step->domain->gpu != GPU_NONE)
            continue;
        struct energy_row row = split_step(fit_of(fits, step->domain->name), step, window->span_ns,
                                           ours_ns, MAX(ours_ns, batch->node_busy_ns));

        g_array_append_val(window->energy, row);
        if (row.in_total) {
            attributed_uj += row.attributed_uj;
            idle_uj += row.idle_uj;
        }
    }
    charge_rows(window, ours_ns, attributed_uj,
                share_of(idle_uj, ours_ns, MAX(ours_ns, window->span_ns * batch->cpus)));
}
