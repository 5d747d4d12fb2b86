#include "attribute/activity.h"

#include <math.h>

#include "model/each.h"
#include "model/hash.h"
#include "model/search.h"

/* The variance, in squared periods, of where between two samples a long stretch of work ends. */
#define EDGE_VARIANCE (1.0 / 12)
/* The same for work that was seen in one sample only, and whose length no agent knows. */
#define LONE_EDGE_VARIANCE (1.0 / 4)
#define NO_TICK UINT32_MAX

/* One thread's time in one phase, or in all of them. */
struct stint {
    double sampled_ns, exact_ns, calls;
    uint32_t thread; /* the stint that has all of them */
};

struct reach reach_of(const struct domain *domain)
{
    struct reach reach = { 0 };

    if (!domain->cpus)
        return reach;
    EACH (const uint16_t, cpu, domain->cpus)
        reach.size = MAX(reach.size, *cpu + 1U);
    reach.has = g_new0(uint8_t, reach.size + 1);
    reach.count = domain->cpus->len;
    EACH (const uint16_t, cpu, domain->cpus)
        reach.has[*cpu] = true;
    return reach;
}

static const struct code_row *row_at(const struct activity *activity, uint32_t number)
{
    return &g_array_index(activity->window->code, struct code_row, number);
}

static int64_t period_ns(const struct activity *activity)
{
    return CLAMP(activity->window->metering.period_ns, 1, MAX(activity->window->span_ns, 1));
}

static void add_ticks(struct activity *activity)
{
    g_autoptr(GArray) latest = g_array_new(FALSE, TRUE, sizeof(uint32_t)); /* by CPU, plus 1 */
    int64_t last_ns = MAX(activity->window->span_ns - period_ns(activity), 0), from_ns = 0;

    for (uint32_t i = 0; i < activity->window->code->len; i++) {
        const struct code_row *row = row_at(activity, i);
        int64_t at_ns = (int64_t)(row->time_ns - activity->span.start_ns) - period_ns(activity) / 2;

        if (row->usage.event != EVENT_CPU_CLOCK)
            continue;
        if (!row->usage.samples) {
            g_array_append_val(activity->unsampled, i);
            continue;
        }
        if ((guint)row->usage.cpu >= latest->len)
            g_array_set_size(latest, row->usage.cpu + 1);
        uint32_t *previous = &g_array_index(latest, uint32_t, row->usage.cpu);

        from_ns = CLAMP(at_ns, from_ns, last_ns);
        struct tick tick = { activity->span.start_ns + from_ns,
                             i,
                             *previous - 1,
                             row->usage.amount,
                             row->usage.amount,
                             0,
                             row->usage.cpu };

        g_array_append_val(activity->ticks, tick);
        *previous = activity->ticks->len;
    }
}

static void *stint_key(int64_t process, uint32_t tid, const struct phase_path *path, uint64_t site)
{
    uint64_t key = hash_mix(thread_key(process, tid), path->origin == PHASE_USER ? 0 : site);

    return GSIZE_TO_POINTER(hash_mix(key, path->name_hash));
}

/* Stint 0 is none. */
static uint32_t find_stint(GHashTable *places, GArray *stints, void *key)
{
    uint32_t place = GPOINTER_TO_UINT(g_hash_table_lookup(places, key));

    if (!place) {
        place = stints->len;
        g_array_set_size(stints, place + 1);
        g_hash_table_insert(places, key, GUINT_TO_POINTER(place));
    }
    return place;
}

/* An agent times a phase by the wall clock, which is its CPU time if the thread never left its CPU.
 * That is believed where the samples agree with it. */
static bool is_exact(const struct stint *stint, const struct stint *thread, double period)
{
    double variance = fmin(stint->exact_ns * period, (stint->calls + 1) * period * period / 4);

    return stint->exact_ns > 0 && stint->sampled_ns > 0 &&
           fabs(stint->sampled_ns - stint->exact_ns) < 4 * sqrt(variance) &&
           thread->sampled_ns > 0.95 * thread->exact_ns - period;
}

static void refine_tick(struct tick *tick, const struct stint *stint, const struct stint *thread,
                        double period)
{
    /* The length of the call that a random moment lies in, if calls last from 0 to twice their
     * mean. Below a period, each sample is more and more a matter of chance. */
    if (stint->calls > 0)
        tick->edge_variance =
            fmax((1 - stint->exact_ns / stint->calls * 4 / 3 / period) / 2, EDGE_VARIANCE);
    tick->is_exact = is_exact(stint, thread, period);
    if (tick->is_exact)
        tick->time_ns *= stint->exact_ns / stint->sampled_ns;
}

/* Samples of short phases say little about one second, which the agents' totals know exactly. */
static void refine_by_totals(struct activity *activity, const struct candidates *candidates)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) all = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct stint)), 1);
    g_autofree uint32_t *of_tick = g_new0(uint32_t, activity->ticks->len);
    struct tick *ticks = (void *)activity->ticks->data;

    for (guint i = 0; i < activity->ticks->len; i++) {
        const struct code_row *row = row_at(activity, ticks[i].row);
        const struct series_key *series = &row->usage.series;

        if (!candidates_get(candidates, activity->terms[ticks[i].row])->is_phase || !series->path)
            continue;
        of_tick[i] = find_stint(places, all,
                                stint_key(series->process, series->tid, series->path, row->site));
        if (!g_array_index(all, struct stint, of_tick[i]).thread) {
            uint32_t thread =
                find_stint(places, all, GSIZE_TO_POINTER(thread_key(series->process, series->tid)));

            g_array_index(all, struct stint, of_tick[i]).thread = thread;
        }
        g_array_index(all, struct stint, of_tick[i]).sampled_ns += ticks[i].time_ns;
    }
    struct stint *stints = (void *)all->data;

    EACH (struct phase_row, row, activity->window->phases) {
        const struct phase_total *total = &row->total;
        void *key =
            total->path ? stint_key(row->process, total->tid, total->path, total->site) : NULL;
        struct stint *stint = &stints[GPOINTER_TO_UINT(g_hash_table_lookup(places, key))];

        stint->exact_ns += total->self_ns;
        stint->calls += total->calls;
    }
    EACH (struct stint, stint, all) {
        if (stint->thread) {
            stints[stint->thread].sampled_ns += stint->sampled_ns;
            stints[stint->thread].exact_ns += stint->exact_ns;
        }
    }
    for (guint i = 0; i < activity->ticks->len; i++) {
        if (of_tick[i])
            refine_tick(&ticks[i], &stints[of_tick[i]], &stints[stints[of_tick[i]].thread],
                        period_ns(activity));
    }
}

uint64_t activity_init(struct activity *activity, struct window *window,
                       struct candidates *candidates)
{
    *activity = (struct activity){
        window,
        { window->metering.start_ns, window->metering.start_ns + window->span_ns },
        g_new(uint8_t, window->code->len),
        g_array_sized_new(FALSE, FALSE, sizeof(struct tick), window->code->len),
        g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    uint64_t renewed = candidates_choose(candidates, window, activity->terms);

    add_ticks(activity);
    if (window->phases->len)
        refine_by_totals(activity, candidates);
    return renewed;
}

void activity_clear(struct activity *activity)
{
    g_free(activity->terms);
    g_array_unref(activity->ticks);
    g_array_unref(activity->unsampled);
}

void activity_drop_terms(struct activity *activity, uint64_t terms)
{
    for (guint i = 0; i < activity->window->code->len; i++) {
        if (terms & TERM_BIT(activity->terms[i]))
            activity->terms[i] = TERM_REST;
    }
}

double activity_unsampled_share(const struct activity *activity, const struct reach *reach)
{
    double all_cpus = activity->window->metering.cpus, cpus = reach->has ? reach->count : all_cpus;
    double here_ns = 0, all_ns = 0, unsampled_ns = 0;

    if (!activity->unsampled->len)
        return 0;
    EACH (struct tick, tick, activity->ticks) {
        all_ns += tick->time_ns;
        here_ns += reach_has(reach, tick->cpu) ? tick->time_ns : 0;
    }
    EACH (uint32_t, number, activity->unsampled)
        unsampled_ns += row_at(activity, *number)->usage.amount;
    /* Some can be from earlier windows, so it is cut to what this one has room for. */
    return fmin(all_ns > 0 ? here_ns / all_ns : cpus / fmax(all_cpus, fmax(cpus, 1)),
                fmax(cpus * activity->window->span_ns - here_ns, 0) / fmax(unsampled_ns, 1));
}

static bool is_after_pause(const struct activity *activity, const struct tick *tick)
{
    const struct tick *before = &g_array_index(activity->ticks, struct tick, tick->previous);

    return tick->start_ns - before->start_ns > (uint64_t)period_ns(activity) * 7 / 4;
}

/* Between two samples that differ, what one term gains by chance the other loses. */
static void add_edge(const struct activity *activity, const struct tick *tick, double exact_part,
                     struct matrix *blur, double weight)
{
    if (tick->previous == NO_TICK)
        return;
    const struct tick *ticks = (void *)activity->ticks->data, *before = &ticks[tick->previous];
    int a = activity->terms[before->row], b = activity->terms[tick->row];
    bool has_pause = is_after_pause(activity, tick);
    double of_a = before->is_exact ? exact_part : 1, of_b = tick->is_exact ? exact_part : 1;

    if (a == b && !has_pause)
        return;
    bool is_lone =
        before->previous != NO_TICK &&
        (activity->terms[ticks[before->previous].row] != a || is_after_pause(activity, before));
    double assumed = is_lone ? LONE_EDGE_VARIANCE : EDGE_VARIANCE;

    weight *= ((before->edge_variance ?: assumed) + (tick->edge_variance ?: assumed)) / 2;
    blur->at[a][a] += weight * of_a * of_a;
    blur->at[b][b] += weight * of_b * of_b;
    if (!has_pause) {
        blur->at[a][b] -= weight * of_a * of_b;
        blur->at[b][a] -= weight * of_a * of_b;
    }
}

void activity_measure(const struct activity *activity, const struct reach *reach,
                      double unsampled_share, struct span part, double time_ns[TERMS],
                      struct matrix *blur, double weight)
{
    const struct tick *ticks = (void *)activity->ticks->data;
    uint64_t period = period_ns(activity);
    double share = (double)(part.end_ns - part.start_ns) / activity->window->span_ns;
    double exact_part = sqrt(fmax(1 - share, 0)), per_ns = 1.0 / period;
    size_t first =
        SEARCH_FIRST(i, activity->ticks->len, ticks[i].start_ns + period > part.start_ns);

    for (size_t i = first; i < activity->ticks->len && ticks[i].start_ns < part.end_ns; i++) {
        const struct tick *tick = &ticks[i];
        int64_t inside_ns =
            MIN(tick->start_ns + period, part.end_ns) - MAX(tick->start_ns, part.start_ns);

        if (!reach_has(reach, tick->cpu))
            continue;
        time_ns[activity->terms[tick->row]] += tick->time_ns * per_ns * inside_ns;
        if (tick->start_ns >= part.start_ns)
            add_edge(activity, tick, exact_part, blur, weight * period * period);
    }
    EACH (uint32_t, number, activity->unsampled)
        time_ns[activity->terms[*number]] +=
            share * unsampled_share * row_at(activity, *number)->usage.amount;
    time_ns[TERM_IDLE] += part.end_ns - part.start_ns;
}
