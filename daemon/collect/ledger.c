#include "collect/ledger.h"

#include <math.h>

#include "collect/domains.h"
#include "model/units.h"

/* A real counter can wrap twice in some minutes, which no reading shows. */
#define SILENCE_MAX_NS (60 * NS_PER_S)
#define GAUGE_SILENCE_MAX_NS (5 * NS_PER_S)
#define STILL_MAX_NS (1500 * NS_PER_MS)
#define FAILING_MAX_NS (300 * NS_PER_MS)
/* Meters that do not say how often they update may take this long. */
#define UPDATE_MAX_NS (250 * NS_PER_MS)
/* A counter that shows this many times its peak so far, and this much at least, is doubted. */
#define SURGE 20
#define SURGE_LEAST_W 1000
#define JITTER_NS (100 * NS_PER_MS)
/* Cutting less off a step costs no more than the meter's own jitter. */
#define PRORATED_NOTABLE_NS (25 * NS_PER_MS)
/* How far the power in the two parts of a cut step is assumed to differ, as a share of its mean. */
#define CUT_DIFFERS 0.5
/* After standing still, a counter with less than this part of its power has not caught up. */
#define CAUGHT_UP 0.6
/* A long step with less than this part of the power before it may hide that the counter stuck. */
#define DIPPED 0.75

void ledger_init(struct ledger *ledger, const struct meter *meter, uint64_t start_ns)
{
    *ledger = (struct ledger){
        .steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step)),
        .until_ns = start_ns,
        .series_ns = start_ns,
        .end_ns = UINT64_MAX,
        .meter = meter,
        .max_w = domains_max_w(&meter->domain),
        .may_rest = domains_may_rest(&meter->domain),
        .trouble = GAP_SLOW,
    };
}

void ledger_clear(struct ledger *ledger)
{
    g_array_unref(ledger->steps);
}

static double watts(double energy_uj, uint64_t span_ns)
{
    return energy_uj * NS_PER_US / span_ns;
}

static void skip_to(struct ledger *ledger, uint64_t time_ns)
{
    time_ns = CLAMP(time_ns, ledger->until_ns, MAX(ledger->end_ns, ledger->until_ns));
    if (time_ns == ledger->until_ns)
        return;
    ledger->gap_ns[ledger->trouble] += time_ns - ledger->until_ns;
    ledger->until_ns = ledger->series_ns = time_ns;
    ledger->series_uj = 0;
}

/* Keeps the part of the step that is still wanted. */
static void emit(struct ledger *ledger, struct meter_step step)
{
    uint64_t span_ns = step.end_ns - step.start_ns;

    step.start_ns = MAX(step.start_ns, ledger->until_ns);
    step.end_ns = MIN(step.end_ns, ledger->end_ns);
    if (!span_ns || step.end_ns <= step.start_ns)
        return;
    uint64_t cut_ns = span_ns - (step.end_ns - step.start_ns);

    step.energy_uj = (__int128)step.energy_uj * (span_ns - cut_ns) / span_ns;
    step.cut_error_uj += ceil(CUT_DIFFERS * step.energy_uj * cut_ns / span_ns);
    if (cut_ns > PRORATED_NOTABLE_NS)
        ledger->gap_ns[GAP_PRORATED] += step.end_ns - step.start_ns;
    g_array_append_val(ledger->steps, step);
    ledger->series_uj += step.energy_uj;
    ledger->until_ns = step.end_ns;
}

void ledger_end(struct ledger *ledger, uint64_t end_ns)
{
    ledger->end_ns = end_ns;
    for (guint count; (count = ledger->steps->len);) {
        struct meter_step step = g_array_index(ledger->steps, struct meter_step, count - 1);

        if (step.end_ns <= end_ns)
            return;
        g_array_set_size(ledger->steps, count - 1);
        ledger->series_uj -= step.energy_uj;
        ledger->until_ns = MIN(step.start_ns, end_ns);
        emit(ledger, step);
        ledger->until_ns = end_ns;
    }
}

static void emit_dip(struct ledger *ledger)
{
    if (ledger->dip.domain)
        emit(ledger, ledger->dip);
    ledger->dip.domain = NULL;
}

/* A counter's first value may be as old as one update, and so its first step has a whole update's
 * energy however soon it ends. */
static void emit_first(struct ledger *ledger, uint64_t update_ns)
{
    struct meter_step first = ledger->first;

    ledger->first.domain = NULL;
    if (!first.domain)
        return;
    first.start_ns = MIN(first.start_ns, first.end_ns - MIN(update_ns, first.end_ns));
    emit(ledger, first);
}

void ledger_give_up(struct ledger *ledger, enum gap_kind kind, uint64_t time_ns)
{
    emit_first(ledger, 0);
    emit_dip(ledger);
    ledger->trouble = kind;
    ledger->has_base = ledger->is_frozen = false;
    skip_to(ledger, time_ns);
}

void ledger_fail(struct ledger *ledger, enum gap_kind kind, uint64_t time_ns)
{
    /* Much firmware lists a meter that never works. Outside the total, nothing is missed of it. */
    if (kind == GAP_UNREADABLE && !ledger->polled_ns && !ledger->meter->domain.in_total)
        ledger->until_ns = MAX(ledger->until_ns, time_ns);
    ledger->failing_ns = ledger->failing_ns ?: time_ns;
    /* A passing failure is not why a meter has long stood still. */
    if (!ledger->has_base || !ledger->was_still)
        ledger->trouble = kind;
    if (time_ns - ledger->failing_ns > FAILING_MAX_NS)
        ledger_give_up(ledger, kind, time_ns);
}

bool ledger_wants_retry(const struct ledger *ledger, uint64_t time_ns)
{
    return ledger->failing_ns && time_ns - ledger->failing_ns <= FAILING_MAX_NS;
}

/* The reading after an odd one may be the way back from it, so neither ends a step. */
static void reject(struct ledger *ledger, enum gap_kind kind, uint64_t time_ns)
{
    ledger_give_up(ledger, kind, time_ns);
    ledger->failing_ns = time_ns;
}

static void set_base(struct ledger *ledger, const struct meter_reading *shown, int64_t busy_ns,
                     bool is_dated)
{
    ledger->base = *shown;
    ledger->base_busy_ns = busy_ns;
    ledger->has_base = true;
    ledger->is_base_dated = is_dated;
    ledger->is_frozen = ledger->was_still = false;
}

static struct meter_step step_to(const struct ledger *ledger, const struct meter_reading *shown,
                                 int64_t busy_ns, int64_t energy_uj)
{
    return (struct meter_step){ &ledger->meter->domain, ledger->base.time_ns, shown->time_ns,
                                energy_uj, .busy_ns = busy_ns - ledger->base_busy_ns };
}

/* The counter stuck somewhere in its last step, which is taken to have had the power before it. */
static void shorten_dip(struct ledger *ledger)
{
    struct meter_step *dip = &ledger->dip;

    dip->end_ns = dip->start_ns + 1 + (uint64_t)(dip->energy_uj * NS_PER_US / ledger->before_dip_w);
    dip->cut_error_uj = CUT_DIFFERS * dip->energy_uj;
    ledger->base.time_ns = dip->end_ns;
    ledger->last_w = ledger->before_dip_w;
    emit_dip(ledger);
}

static void stand_still(struct ledger *ledger, bool is_stale, uint64_t time_ns)
{
    const struct meter *meter = ledger->meter;
    /* Nothing that has a meter draws less than a watt. */
    uint64_t limit_ns =
        MAX(STILL_MAX_NS, 3 * meter->update_ns) + meter->domain.resolution_uj * NS_PER_US;

    if (ledger->dip.domain && time_ns > ledger->base.time_ns + UPDATE_MAX_NS)
        shorten_dip(ledger);
    ledger->was_still = true;
    ledger->trouble = is_stale ? GAP_STALE : GAP_STUCK;
    if (time_ns <= ledger->base.time_ns + limit_ns)
        return;
    emit_first(ledger, 0);
    ledger->is_frozen = true;
    skip_to(ledger, time_ns);
}

static bool has_fallen_behind(const struct ledger *ledger, uint64_t step_uj, uint64_t span_ns)
{
    return ledger->was_still && !ledger->may_rest &&
           span_ns > MAX(UPDATE_MAX_NS, ledger->last_span_ns * 7 / 4) &&
           step_uj > 2 * (uint64_t)ledger->meter->domain.resolution_uj &&
           watts(step_uj, span_ns) < CAUGHT_UP * ledger->last_w;
}

static bool has_dipped(const struct ledger *ledger, uint64_t step_uj, uint64_t span_ns)
{
    return !ledger->was_still && !ledger->may_rest && span_ns > 2 * UPDATE_MAX_NS &&
           ledger->meter->update_ns < UPDATE_MAX_NS &&
           watts(step_uj + ledger->meter->domain.resolution_uj, span_ns) < DIPPED * ledger->last_w;
}

static bool may_have_lapped(const struct ledger *ledger, uint64_t span_ns)
{
    return ledger->meter->range_uj && ledger->last_w > watts(ledger->meter->range_uj, span_ns);
}

/* A fall must pass a stricter test, since a reset is likelier than a wrap at record power. Each
 * doubt raises the bar, so that a meter which has only been idle so far is soon believed. */
static bool is_plausible(struct ledger *ledger, uint64_t step_uj, uint64_t span_ns, bool has_fallen)
{
    uint64_t slack_ns = ledger->is_base_dated ? JITTER_NS : UPDATE_MAX_NS;
    double power_w = watts(step_uj, span_ns + MAX(slack_ns, ledger->meter->update_ns));
    double limit_w = MAX(SURGE_LEAST_W, SURGE * ledger->peak_w) / (has_fallen ? 2 : 1);

    if (power_w > ledger->max_w)
        return false;
    if (!ledger->peak_w || power_w <= limit_w)
        return true;
    ledger->peak_w = 2 * limit_w / SURGE;
    return false;
}

static void add_count(struct ledger *ledger, const struct meter_reading *shown, int64_t busy_ns)
{
    const struct meter *meter = ledger->meter;
    uint64_t span_ns = shown->time_ns - ledger->base.time_ns;
    bool has_fallen = shown->value < ledger->base.value;
    uint64_t step_uj = shown->value - ledger->base.value + (has_fallen ? meter->range_uj : 0);

    if ((has_fallen && ledger->base.value > meter->range_uj) ||
        !is_plausible(ledger, step_uj, span_ns, has_fallen)) {
        reject(ledger, has_fallen ? GAP_RESET : GAP_SPIKE, shown->time_ns);
        return;
    }
    struct meter_step step = step_to(ledger, shown, busy_ns, step_uj);

    /* Nothing shows whether a counter that stood still from the start has caught up. */
    if (!ledger->is_base_dated && ledger->was_still && span_ns >= UPDATE_MAX_NS)
        step.cut_error_uj = CUT_DIFFERS * step_uj;
    emit_first(ledger, ledger->was_still ? span_ns : 0);
    emit_dip(ledger);
    ledger->before_dip_w = ledger->last_w;
    ledger->trouble = ledger->was_still ? ledger->trouble : GAP_SLOW;
    if (has_fallen_behind(ledger, step_uj, span_ns) || may_have_lapped(ledger, span_ns))
        skip_to(ledger, shown->time_ns);
    else if (!ledger->is_base_dated && span_ns < UPDATE_MAX_NS)
        ledger->first = step;
    else if (has_dipped(ledger, step_uj, span_ns))
        ledger->dip = step;
    else
        emit(ledger, step);
    /* One short step says little of the power, and a first one may say too much. */
    if (!ledger->last_w && ledger->is_base_dated)
        ledger->last_w = watts(step_uj, span_ns);
    else if (ledger->is_base_dated || span_ns >= UPDATE_MAX_NS)
        ledger->last_w +=
            (watts(step_uj, span_ns) - ledger->last_w) * MIN(1.0, (double)span_ns / UPDATE_MAX_NS);
    ledger->peak_w = MAX(ledger->peak_w, ledger->last_w);
    ledger->last_span_ns = span_ns;
    set_base(ledger, shown, busy_ns, true);
}

static void add_power(struct ledger *ledger, const struct meter_reading *shown, int64_t busy_ns)
{
    double mean_uw =
        ledger->meter->is_average ? shown->value : (shown->value + ledger->base.value) / 2.0;

    emit(ledger, step_to(ledger, shown, busy_ns,
                         mean_uw * (shown->time_ns - ledger->base.time_ns) / NS_PER_S));
    set_base(ledger, shown, busy_ns, true);
}

/* A counter that has moved did so since the poll before, and at most one update ago. */
static uint64_t guess_age_ns(const struct ledger *ledger, uint64_t time_ns)
{
    uint64_t since_ns = time_ns - ledger->polled_ns;

    if (!ledger->has_base || ledger->meter->domain.is_gauge)
        return 0;
    if (ledger->was_still && since_ns < UPDATE_MAX_NS)
        return since_ns / 2;
    return MIN(since_ns, ledger->meter->update_ns) / 2;
}

static bool is_still(const struct ledger *ledger, const struct meter_reading *shown)
{
    if (shown->is_stale || shown->time_ns <= ledger->base.time_ns)
        return true;
    return !ledger->meter->domain.is_gauge && shown->value == ledger->base.value &&
           !(ledger->may_rest && shown->time_ns - ledger->base.time_ns > UPDATE_MAX_NS);
}

static void follow_base(struct ledger *ledger, const struct meter_reading *shown, int64_t busy_ns,
                        uint64_t time_ns)
{
    bool is_gauge = ledger->meter->domain.is_gauge;

    if (shown->life != ledger->base.life) {
        reject(ledger, GAP_RESET, time_ns);
    } else if (is_still(ledger, shown)) {
        stand_still(ledger, shown->is_stale, time_ns);
    } else if (ledger->is_frozen) {
        skip_to(ledger, shown->time_ns);
        set_base(ledger, shown, busy_ns, true);
    } else if (is_gauge) {
        add_power(ledger, shown, busy_ns);
    } else {
        add_count(ledger, shown, busy_ns);
    }
}

void ledger_add(struct ledger *ledger, const struct ledger_reading *reading)
{
    bool is_gauge = ledger->meter->domain.is_gauge;
    uint64_t took_ns = reading->answered_ns - reading->asked_ns;
    uint64_t time_ns = reading->asked_ns + took_ns / 2;
    struct meter_reading shown = reading->shown;

    shown.time_ns = shown.time_ns ?: time_ns - guess_age_ns(ledger, time_ns);
    if (ledger->has_base &&
        time_ns - ledger->polled_ns > (is_gauge ? GAUGE_SILENCE_MAX_NS : SILENCE_MAX_NS))
        ledger_give_up(ledger, GAP_SLOW, time_ns);
    if (took_ns > LEDGER_SLOW_NS) {
        ledger_give_up(ledger, GAP_SLOW, reading->answered_ns);
    } else if (is_gauge && (double)shown.value / UJ_PER_J > ledger->max_w) {
        ledger_fail(ledger, GAP_SPIKE, time_ns);
    } else if (is_gauge && !shown.value && ledger->meter->domain.in_total) {
        ledger_fail(ledger, GAP_STUCK, time_ns);
    } else if (ledger->has_base) {
        ledger->failing_ns = 0;
        follow_base(ledger, &shown, reading->busy_ns, time_ns);
    } else {
        ledger->failing_ns = 0;
        /* The moment that the very first reading takes is no gap. */
        if (!ledger->polled_ns && shown.time_ns < ledger->until_ns + UPDATE_MAX_NS)
            ledger->until_ns = MAX(ledger->until_ns, shown.time_ns);
        skip_to(ledger, shown.time_ns);
        set_base(ledger, &shown, reading->busy_ns, reading->shown.time_ns);
    }
    ledger->polled_ns = time_ns;
}

struct meter_total ledger_total(const struct ledger *ledger)
{
    const struct domain *domain = &ledger->meter->domain;

    struct meter_total total = {
        domain->name,     ledger_is_counting(ledger), ledger->series_ns,
        ledger->until_ns, ledger->series_uj,          domain->resolution_uj
    };

    /* A borrower cannot wait a second more. */
    if (ledger->dip.domain) {
        total.end_ns = ledger->dip.end_ns;
        total.energy_uj += ledger->dip.energy_uj;
    }
    return total;
}
