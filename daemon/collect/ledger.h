/* Turns one meter's readings into steps, and into gaps where they cannot be trusted. It reads no
 * clock, so tests replay it. */
#pragma once

#include "collect/meter_source.h"
#include "model/gap.h"

/* A reading that takes longer has no time that could be told. */
#define LEDGER_SLOW_NS 1000000000

struct ledger_reading {
    struct meter_reading shown;
    uint64_t asked_ns, answered_ns;
    int64_t busy_ns; /* of the domain's CPUs so far */
};

struct ledger {
    /* For the caller to take. */
    GArray *steps;
    int64_t gap_ns[GAP_KINDS];
    uint64_t until_ns; /* all time before this is in a step or a gap */
    uint64_t end_ns;   /* where steps are cut */

    const struct meter *meter;
    double max_w;
    bool may_rest;

    bool has_base, is_frozen;
    struct meter_reading base; /* where the next step starts */
    int64_t base_busy_ns;
    bool is_base_dated;      /* it is known when the meter took that value */
    struct meter_step first; /* the step from a base that was not, until the next tells */
    struct meter_step dip;   /* a step of far less power, until the counter has moved again */
    uint64_t polled_ns, last_span_ns;
    double last_w, peak_w, before_dip_w;
    bool was_still;

    uint64_t series_ns; /* the end of the last gap */
    int64_t series_uj;

    enum gap_kind trouble; /* why there has been no step since until_ns */
    uint64_t failing_ns;   /* since when; or 0 */
};

void ledger_init(struct ledger *ledger, const struct meter *meter, uint64_t start_ns);
void ledger_clear(struct ledger *ledger);

void ledger_add(struct ledger *ledger, const struct ledger_reading *reading);
/* A read failed. If the next ones succeed soon, nothing is lost. */
void ledger_fail(struct ledger *ledger, enum gap_kind kind, uint64_t time_ns);
/* Makes a gap up to that time, after which the ledger starts afresh. */
void ledger_give_up(struct ledger *ledger, enum gap_kind kind, uint64_t time_ns);
/* Cuts all steps at that time, also those that are made but not taken yet. */
void ledger_end(struct ledger *ledger, uint64_t end_ns);

/* Whether a reading before the next regular one could save a step. */
bool ledger_wants_retry(const struct ledger *ledger, uint64_t time_ns);

static inline bool ledger_is_counting(const struct ledger *ledger)
{
    return ledger->has_base && !ledger->is_frozen;
}

struct meter_total ledger_total(const struct ledger *ledger);
