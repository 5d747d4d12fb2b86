#include "collect/tally.h"

#include "collect/domains.h"
#include "model/units.h"

/* A real counter can wrap twice in some minutes, which no reading shows. */
#define SILENCE_MAX_NS (60 * NS_PER_S)
#define GAUGE_SILENCE_MAX_NS (5 * NS_PER_S)
#define STILL_MAX_NS (1500 * NS_PER_MS)
#define FAILING_MAX_NS (300 * NS_PER_MS)
/* Meters that do not say how often they update may take this long. */
#define UPDATE_MAX_NS (250 * NS_PER_MS)
/* After standing still, a counter with less than this part of its power has not caught up. */
#define CAUGHT_UP 0.6

void tally_init(struct tally *tally, const struct meter *meter, uint64_t start_ns)
{
    *tally = (struct tally){
        .steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step)),
        .until_ns = start_ns,
        .end_ns = UINT64_MAX,
        .meter = meter,
        .max_w = domains_max_w(&meter->domain),
        .may_rest = domains_may_rest(&meter->domain),
        .trouble = GAP_SLOW,
    };
}

void tally_clear(struct tally *tally)
{
    g_array_unref(tally->steps);
}

static double watts(double energy_uj, uint64_t span_ns)
{
    return energy_uj * NS_PER_US / span_ns;
}

static void skip_to(struct tally *tally, uint64_t time_ns)
{
    time_ns = CLAMP(time_ns, tally->until_ns, MAX(tally->end_ns, tally->until_ns));
    tally->gap_ns[tally->trouble] += time_ns - tally->until_ns;
    tally->until_ns = time_ns;
}

/* Keeps the part of the step that is still wanted. */
static void emit(struct tally *tally, struct meter_step step)
{
    uint64_t span_ns = step.end_ns - step.start_ns;

    step.start_ns = MAX(step.start_ns, tally->until_ns);
    step.end_ns = MIN(step.end_ns, tally->end_ns);
    if (step.end_ns <= step.start_ns)
        return;
    step.energy_uj = (__int128)step.energy_uj * (step.end_ns - step.start_ns) / span_ns;
    step.is_prorated = step.end_ns - step.start_ns < span_ns;
    g_array_append_val(tally->steps, step);
    tally->until_ns = step.end_ns;
}

/* A counter's first value may be as old as one update, and so its first step has a whole update's
 * energy however soon it ends. */
static void emit_first(struct tally *tally, uint64_t update_ns)
{
    struct meter_step first = tally->first;

    tally->first.domain = NULL;
    if (!first.domain)
        return;
    first.start_ns = MIN(first.start_ns, first.end_ns - MIN(update_ns, first.end_ns));
    emit(tally, first);
}

void tally_give_up(struct tally *tally, enum gap_kind kind, uint64_t time_ns)
{
    emit_first(tally, 0);
    tally->trouble = kind;
    tally->has_base = tally->is_frozen = false;
    skip_to(tally, time_ns);
}

void tally_fail(struct tally *tally, enum gap_kind kind, uint64_t time_ns)
{
    tally->failing_ns = tally->failing_ns ?: time_ns;
    tally->trouble = kind;
    if (time_ns - tally->failing_ns > FAILING_MAX_NS)
        tally_give_up(tally, kind, time_ns);
}

bool tally_wants_retry(const struct tally *tally, uint64_t time_ns)
{
    return tally->failing_ns && time_ns - tally->failing_ns <= FAILING_MAX_NS;
}

/* The reading after an odd one may be the way back from it, so neither ends a step. */
static void reject(struct tally *tally, enum gap_kind kind, uint64_t time_ns)
{
    tally_give_up(tally, kind, time_ns);
    tally->failing_ns = time_ns;
}

static void set_base(struct tally *tally, const struct meter_reading *shown, int64_t busy_ns,
                     bool is_dated)
{
    tally->base = *shown;
    tally->base_busy_ns = busy_ns;
    tally->has_base = true;
    tally->is_base_dated = is_dated;
    tally->is_frozen = tally->was_still = false;
}

static struct meter_step step_to(const struct tally *tally, const struct meter_reading *shown,
                                 int64_t busy_ns, int64_t energy_uj)
{
    return (struct meter_step){ &tally->meter->domain, tally->base.time_ns, shown->time_ns,
                                energy_uj, .busy_ns = busy_ns - tally->base_busy_ns };
}

static void stand_still(struct tally *tally, bool is_stale, uint64_t time_ns)
{
    const struct meter *meter = tally->meter;
    /* Nothing that has a meter draws less than a watt. */
    uint64_t limit_ns =
        MAX(STILL_MAX_NS, 3 * meter->update_ns) + meter->domain.resolution_uj * NS_PER_US;

    tally->was_still = true;
    tally->trouble = is_stale ? GAP_STALE : GAP_STUCK;
    if (time_ns <= tally->base.time_ns + limit_ns)
        return;
    emit_first(tally, 0);
    tally->is_frozen = true;
    skip_to(tally, time_ns);
}

static bool has_fallen_behind(const struct tally *tally, uint64_t step_uj, uint64_t span_ns)
{
    return tally->was_still && !tally->may_rest &&
           span_ns > MAX(UPDATE_MAX_NS, tally->last_span_ns * 7 / 4) &&
           step_uj > 2 * (uint64_t)tally->meter->domain.resolution_uj &&
           watts(step_uj, span_ns) < CAUGHT_UP * tally->last_w;
}

static void add_count(struct tally *tally, const struct meter_reading *shown, int64_t busy_ns)
{
    const struct meter *meter = tally->meter;
    uint64_t span_ns = shown->time_ns - tally->base.time_ns;
    bool has_fallen = shown->value < tally->base.value;
    uint64_t step_uj = shown->value - tally->base.value + (has_fallen ? meter->range_uj : 0);

    if (watts(step_uj, span_ns + MAX(UPDATE_MAX_NS, meter->update_ns)) > tally->max_w ||
        (has_fallen && tally->base.value > meter->range_uj)) {
        reject(tally, has_fallen ? GAP_RESET : GAP_SPIKE, shown->time_ns);
        return;
    }
    struct meter_step step = step_to(tally, shown, busy_ns, step_uj);

    emit_first(tally, tally->was_still ? span_ns : 0);
    if (has_fallen_behind(tally, step_uj, span_ns))
        skip_to(tally, shown->time_ns);
    else if (!tally->is_base_dated && span_ns < UPDATE_MAX_NS)
        tally->first = step;
    else
        emit(tally, step);
    /* One short step says little of the power, and a first one may say too much. */
    if (tally->is_base_dated || span_ns >= UPDATE_MAX_NS)
        tally->last_w +=
            (watts(step_uj, span_ns) - tally->last_w) * MIN(1.0, (double)span_ns / UPDATE_MAX_NS);
    tally->last_span_ns = span_ns;
    set_base(tally, shown, busy_ns, true);
}

static void add_power(struct tally *tally, const struct meter_reading *shown, int64_t busy_ns)
{
    double mean_uw =
        tally->meter->is_average ? shown->value : (shown->value + tally->base.value) / 2.0;

    emit(tally, step_to(tally, shown, busy_ns,
                        mean_uw * (shown->time_ns - tally->base.time_ns) / NS_PER_S));
    set_base(tally, shown, busy_ns, true);
}

/* A counter that has moved did so since the poll before, and at most one update ago. */
static uint64_t guess_age_ns(const struct tally *tally, uint64_t time_ns)
{
    uint64_t since_ns = time_ns - tally->polled_ns;

    if (!tally->has_base || tally->meter->domain.is_gauge)
        return 0;
    if (tally->was_still && since_ns < UPDATE_MAX_NS)
        return since_ns / 2;
    return MIN(since_ns, tally->meter->update_ns) / 2;
}

static bool is_still(const struct tally *tally, const struct meter_reading *shown)
{
    if (shown->is_stale || shown->time_ns <= tally->base.time_ns)
        return true;
    return !tally->meter->domain.is_gauge && shown->value == tally->base.value &&
           !(tally->may_rest && shown->time_ns - tally->base.time_ns > UPDATE_MAX_NS);
}

static void follow_base(struct tally *tally, const struct meter_reading *shown, int64_t busy_ns,
                        uint64_t time_ns)
{
    bool is_gauge = tally->meter->domain.is_gauge;

    if (shown->life != tally->base.life) {
        reject(tally, GAP_RESET, time_ns);
    } else if (is_still(tally, shown)) {
        stand_still(tally, shown->is_stale, time_ns);
    } else if (tally->is_frozen) {
        skip_to(tally, shown->time_ns);
        set_base(tally, shown, busy_ns, true);
    } else if (is_gauge) {
        add_power(tally, shown, busy_ns);
    } else {
        add_count(tally, shown, busy_ns);
    }
}

void tally_add(struct tally *tally, const struct tally_reading *reading)
{
    bool is_gauge = tally->meter->domain.is_gauge;
    uint64_t took_ns = reading->answered_ns - reading->asked_ns;
    uint64_t time_ns = reading->asked_ns + took_ns / 2;
    struct meter_reading shown = reading->shown;

    shown.time_ns = shown.time_ns ?: time_ns - guess_age_ns(tally, time_ns);
    if (tally->has_base &&
        time_ns - tally->polled_ns > (is_gauge ? GAUGE_SILENCE_MAX_NS : SILENCE_MAX_NS))
        tally_give_up(tally, GAP_SLOW, time_ns);
    if (took_ns > TALLY_SLOW_NS) {
        tally_give_up(tally, GAP_SLOW, reading->answered_ns);
    } else if (is_gauge && (double)shown.value / UJ_PER_J > tally->max_w) {
        tally_fail(tally, GAP_SPIKE, time_ns);
    } else if (is_gauge && !shown.value && tally->meter->domain.in_total) {
        tally_fail(tally, GAP_STUCK, time_ns);
    } else if (tally->has_base) {
        tally->failing_ns = 0;
        follow_base(tally, &shown, reading->busy_ns, time_ns);
    } else {
        tally->failing_ns = 0;
        /* The moment that the very first reading takes is no gap. */
        if (!tally->polled_ns && shown.time_ns < tally->until_ns + UPDATE_MAX_NS)
            tally->until_ns = MAX(tally->until_ns, shown.time_ns);
        skip_to(tally, shown.time_ns);
        set_base(tally, &shown, reading->busy_ns, reading->shown.time_ns);
    }
    tally->polled_ns = time_ns;
}
