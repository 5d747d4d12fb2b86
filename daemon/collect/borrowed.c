/* A running daemon's readings, for a `phasor run` that may not read the meters itself. */
#include <errno.h>

#include "collect/clocks.h"
#include "collect/meter_source.h"
#include "model/each.h"

/* The meters are due together, and share one answer. */
#define ANSWER_LASTS_NS (10 * NS_PER_MS)

static struct {
    GMutex lock;
    meter_lender *ask;
    GArray *totals;
    uint64_t asked_ns;
} loan;

/* Returns with the lock held. */
static const GArray *lock_totals(void)
{
    g_mutex_lock(&loan.lock);
    if (clock_raw_ns() - loan.asked_ns > ANSWER_LASTS_NS) {
        g_clear_pointer(&loan.totals, g_array_unref);
        loan.totals = g_array_new(FALSE, FALSE, sizeof(struct meter_total));
        loan.ask(loan.totals);
        loan.asked_ns = clock_raw_ns();
    }
    return loan.totals;
}

static void find(struct meter_site *site, GPtrArray *offers)
{
    loan.ask = site->lender;
    const GArray *totals = lock_totals();

    /* Anyone may read a GPU, and a job may know it by another number than the daemon does. */
    EACH (struct meter_total, total, totals) {
        if (g_str_has_prefix(total->domain, "gpu-"))
            continue;
        struct meter *meter = meter_offer(offers, total->domain, "borrowed");

        meter->update_ns = NS_PER_S;
        meter->domain.resolution_uj = total->resolution_uj;
    }
    g_mutex_unlock(&loan.lock);
}

static int open_nothing(struct meter *meter, struct meter_site *site)
{
    return 0;
}

static int read_total(struct meter *meter, struct meter_reading *reading)
{
    const GArray *totals = lock_totals();
    int failure = -ENOENT;

    EACH (struct meter_total, total, totals) {
        if (!g_str_equal(total->domain, meter->domain.name))
            continue;
        *reading = (struct meter_reading){ total->energy_uj, total->end_ns, total->series };
        failure = total->is_counting ? 0 : -ENODATA;
    }
    g_mutex_unlock(&loan.lock);
    return failure;
}

static void close_nothing(struct meter *meter)
{
}

const struct meter_source borrowed_source = {
    .name = "phasord",
    .find = find,
    .open = open_nothing,
    .read = read_total,
    .close = close_nothing,
};
