#include "attribute/charge.h"

#include <math.h>

#include "model/each.h"
#include "model/units.h"

#define UJ_PER_WATT_NS 1e-3
/* How far the power of some work varies from second to second. */
#define WORK_VARIES 0.1
/* Energy beyond this many times what the work could have used is something else's, such as a fan's
 * or a disk's. */
#define MOST_OF_EXPECTED 4

/* A code row's CPU time on the domain's CPUs, while they were measured. */
struct item {
    uint32_t row;
    float time_ns;
};

/* The work of one window. */
struct work {
    GArray *items;
    double time_ns[TERMS], all_ns;
    double expected_uj, error_uj; /* at its prices */
};

static GArray *list_items(const struct charge *charge, int64_t span_ns)
{
    const struct activity *activity = charge->activity;
    const struct span *span = (void *)charge->takings->spans->data;
    guint spans_left = charge->takings->spans->len, count = 0;
    uint64_t half_ns = MIN(activity->window->metering.period_ns, activity->window->span_ns) / 2;
    double unsampled_share = activity_unsampled_share(activity, charge->reach) * span_ns /
                             MAX(activity->window->span_ns, 1);
    GArray *all = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(struct item)),
                                   activity->ticks->len + activity->unsampled->len);
    struct item *items = (void *)all->data;

    EACH (struct tick, tick, activity->ticks) {
        uint64_t at_ns = tick->start_ns + half_ns;

        for (; spans_left && span->end_ns <= at_ns; spans_left--)
            span++;
        if (spans_left && span->start_ns <= at_ns && reach_has(charge->reach, tick->cpu))
            items[count++] = (struct item){ tick->row, tick->amount_ns };
    }
    EACH (uint32_t, row, activity->unsampled)
        items[count++] = (struct item){
            *row, unsampled_share *
                      g_array_index(activity->window->code, struct code_row, *row).usage.amount
        };
    return g_array_set_size(all, count);
}

static struct work sum_work(const struct charge *charge, int64_t span_ns)
{
    struct work work = { list_items(charge, span_ns),
                         { [TERM_OTHER] = charge->takings->other_ns } };

    EACH (struct item, item, work.items)
        work.time_ns[charge->activity->terms[item->row]] += item->time_ns;
    for (int i = TERM_OTHER; i < TERMS; i++) {
        work.all_ns += work.time_ns[i];
        work.expected_uj += work.time_ns[i] * charge->prices->power_w[i] * UJ_PER_WATT_NS;
        work.error_uj += work.time_ns[i] * charge->prices->error_w[i] * UJ_PER_WATT_NS;
    }
    return work;
}

/* What the model did not expect is the meter's noise as far as that explains it, and the work's. */
static int64_t idle_part_uj(const struct prices *prices, int64_t energy_uj, int64_t span_ns,
                            double work_uj)
{
    double idle_uj = prices->power_w[TERM_IDLE] * span_ns * UJ_PER_WATT_NS;
    double noise = fmax(prices->noise, 2 * MOMENT_NOISE), noise_uj = noise * idle_uj;
    double varies_uj = hypot(noise, WORK_VARIES) * work_uj;

    if (noise_uj > 0) {
        double own_uj = (energy_uj - idle_uj - work_uj) / (1 + pow(varies_uj / noise_uj, 2));

        idle_uj += CLAMP(own_uj, -3 * noise_uj, 3 * noise_uj);
    }
    return CLAMP(llround(idle_uj), 0, energy_uj);
}

/* Per nanosecond of a term's CPU time. */
struct rates {
    double energy_uj[TERMS], error_uj[TERMS], job_error_uj[TERMS], idle_uj;
};

/* The errors of prices cancel in the sum of all work, which the meter fixes. So a job's total is
 * only as uncertain as idle power, and as its division from other jobs. */
static double job_error_share(const struct charge *charge, const struct work *work,
                              const struct rates *rates, int term)
{
    uint64_t owner = candidates_get(charge->candidates, term)->owner;
    double own_uj = 0, others_uj = 0;

    for (int i = TERM_OTHER; i < TERMS; i++) {
        bool is_own = i == term || (owner && candidates_get(charge->candidates, i)->owner == owner);

        *(is_own ? &own_uj : &others_uj) += work->time_ns[i] * rates->error_uj[i];
    }
    return own_uj > others_uj ? others_uj / own_uj : 1;
}

static void set_rates(struct rates *rates, const struct charge *charge, const struct work *work,
                      double scale, double common_error_uj)
{
    const struct prices *prices = charge->prices;
    double common_uj = common_error_uj / fmax(work->all_ns, NS_PER_S);

    for (int i = TERM_OTHER; i < TERMS; i++) {
        rates->energy_uj[i] = prices->power_w[i] * UJ_PER_WATT_NS * scale;
        rates->error_uj[i] = prices->error_w[i] * UJ_PER_WATT_NS;
    }
    for (int i = TERM_OTHER; i < TERMS; i++) {
        if (work->time_ns[i] > 0)
            rates->job_error_uj[i] =
                hypot(rates->error_uj[i] * job_error_share(charge, work, rates, i),
                      hypot(common_uj, rates->energy_uj[i] * prices->lasting_noise));
    }
    /* Where idle power was fitted, the prices' errors have its error already. */
    for (int i = TERM_OTHER; i < TERMS; i++)
        rates->error_uj[i] = fmax(rates->error_uj[i], rates->job_error_uj[i]);
}

static enum energy_rule rule_of(const struct charge *charge, int term)
{
    const char *name = candidates_get(charge->candidates, term)->name;

    return name && *name && !(charge->prices->tied & TERM_BIT(term)) ? RULE_FIT : RULE_CPU_TIME;
}

/* Each row gets the growth of a running sum, so that rounding loses nothing. */
static void charge_rows(const struct charge *charge, const struct work *work,
                        const struct rates *rates, int64_t attributed_uj)
{
    int64_t given_uj = 0, given_idle_uj = 0, by_term_uj[TERMS] = { 0 };
    double sum_uj = 0, idle_sum_uj = 0;

    EACH (struct item, item, work->items) {
        struct due *due = &charge->bill->dues[item->row];
        int term = charge->activity->terms[item->row];

        sum_uj += item->time_ns * rates->energy_uj[term];
        idle_sum_uj += item->time_ns * rates->idle_uj;
        int64_t until_uj =
            item + 1 == item_end ? attributed_uj : MIN((int64_t)sum_uj, attributed_uj);

        by_term_uj[term] += until_uj - given_uj;
        due->energy_uj += until_uj - given_uj;
        given_uj = until_uj;
        due->idle_uj += (int64_t)idle_sum_uj - given_idle_uj;
        given_idle_uj = (int64_t)idle_sum_uj;
        due->error_uj += item->time_ns * rates->error_uj[term];
        due->job_error_uj += item->time_ns * rates->job_error_uj[term];
    }
    for (int term = TERM_REST; term < TERMS; term++)
        charge->bill->energy_uj[term][rule_of(charge, term)] += by_term_uj[term];
}

static void add_parts(struct energy_row *sums, int64_t energy_uj, int64_t idle_uj,
                      int64_t attributed_uj)
{
    sums->attributed_uj += attributed_uj;
    sums->idle_uj += idle_uj;
    sums->other_uj += energy_uj - idle_uj - attributed_uj;
}

void charge_split(const struct charge *charge, int64_t energy_uj, struct energy_row *sums)
{
    const struct takings *takings = charge->takings;
    const struct prices *prices = charge->prices;
    int64_t late_uj =
        takings->late_uj ? (double)takings->late_uj / takings->energy_uj * energy_uj : 0;
    int64_t span_ns = takings->span_ns - takings->late_ns;
    struct work work = sum_work(charge, span_ns);
    struct rates rates = { 0 };

    late_uj = MIN(late_uj, energy_uj);
    add_parts(sums, late_uj, idle_part_uj(prices, late_uj, takings->late_ns, 0), 0);
    energy_uj -= late_uj;

    int64_t idle_uj = idle_part_uj(prices, energy_uj, span_ns, work.expected_uj);
    double work_uj =
        fmin(energy_uj - idle_uj, MOST_OF_EXPECTED * (work.expected_uj + work.error_uj));
    double idle_error_uj = prices->error_w[TERM_IDLE] * span_ns * UJ_PER_WATT_NS;
    double cpus =
        charge->reach->has ? charge->reach->count : charge->activity->window->metering.cpus;
    double ours_uj = 0, error_uj = 0;

    set_rates(&rates, charge, &work, work.expected_uj > 0 ? work_uj / work.expected_uj : 0,
              hypot(idle_error_uj, takings->cut_error_uj));
    rates.idle_uj = idle_uj / fmax(fmax(cpus * span_ns, work.all_ns), 1);
    for (int i = TERM_REST; i < TERMS; i++) {
        ours_uj += work.time_ns[i] * rates.energy_uj[i];
        error_uj += work.time_ns[i] * rates.error_uj[i];
    }
    int64_t attributed_uj = MIN(llround(ours_uj), energy_uj - idle_uj);

    add_parts(sums, energy_uj, idle_uj, attributed_uj);
    sums->idle_error_uj += idle_error_uj;
    sums->other_error_uj += fmin(error_uj, work.time_ns[TERM_OTHER] * rates.error_uj[TERM_OTHER]);
    sums->misfit_uj +=
        fabs(energy_uj - work.expected_uj - prices->power_w[TERM_IDLE] * span_ns * UJ_PER_WATT_NS);
    if (!prices->knows_idle)
        sums->unfitted_ns = takings->span_ns;
    if (charge->bill)
        charge_rows(charge, &work, &rates, attributed_uj);
    g_array_unref(work.items);
}

static void add_rule(struct window *window, int64_t process, enum energy_rule rule,
                     const char *name, int64_t energy_uj)
{
    if (energy_uj)
        g_array_append_val(window->rules,
                           ((struct rule_row){ process, rule, g_strdup(name), energy_uj }));
}

void charge_settle(const struct activity *activity, const struct candidates *candidates,
                   const struct bill *bill)
{
    g_autoptr(GHashTable) rest_places = g_hash_table_new(NULL, NULL); /* by owner */
    struct window *window = activity->window;
    const uint8_t *terms = activity->terms;
    const struct due *dues = bill->dues;
    int64_t first_process[TERMS] = { 0 };

    EACH (struct code_row, row, window->code) {
        int64_t process = row->usage.series.process;
        const struct due *due = dues++;
        int term = *terms++;

        row->usage.energy_uj = due->energy_uj;
        row->usage.idle_uj = due->idle_uj;
        row->usage.error_uj = due->error_uj;
        row->usage.job_error_uj = due->job_error_uj;
        if (!row->usage.energy_uj)
            continue;
        first_process[term] = MIN(process, first_process[term] ?: process);
        if (term != TERM_REST)
            continue;
        guint place =
            GPOINTER_TO_UINT(g_hash_table_lookup(rest_places, GSIZE_TO_POINTER(row->owner)));

        if (place) {
            g_array_index(window->rules, struct rule_row, place - 1).energy_uj +=
                row->usage.energy_uj;
            continue;
        }
        add_rule(window, process, RULE_CPU_TIME, "", row->usage.energy_uj);
        g_hash_table_insert(rest_places, GSIZE_TO_POINTER(row->owner),
                            GUINT_TO_POINTER(window->rules->len));
    }
    for (int term = TERM_FIRST_CANDIDATE; term < TERMS; term++) {
        add_rule(window, first_process[term], RULE_FIT, "", bill->energy_uj[term][RULE_FIT]);
        add_rule(window, first_process[term], RULE_CPU_TIME, candidates_get(candidates, term)->name,
                 bill->energy_uj[term][RULE_CPU_TIME]);
    }
    EACH (struct gpu_row, row, window->gpus)
        add_rule(window, row->process, RULE_GPU_UTIL, "", row->in_total ? row->energy_uj : 0);
}
