#include "query/counter_quality.h"

#include <math.h>

#include "model/units.h"
#include "query/coverage.h"
#include "query/scope.h"

/* Of the answer's CPU time. */
struct shares {
    double running;   /* the event had a counter */
    double scaled_to; /* the same, with the turns that scaling makes up for */
    bool is_rough;    /* it lacks a part of a long window, in which the work may lie anywhere */
};

static void read_shares(struct reading *reading, struct shares *shares)
{
    const struct coverage *coverage = reading->coverage;
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &coverage_facts, &reading->scope->plan); scan_next(&scan);) {
        size_t index = coverage_find_counter(coverage, scan_integer(&scan, COUNTER_EVENT));
        double weight =
            coverage_weigh_ns(coverage, scan_integer(&scan, COUNTER_NODE), scan.window_s);
        int64_t running_ns = scan_span_ns(&scan, COUNTER_RUNNING_NS);
        double enabled_ns = (double)scan_span_ns(&scan, COUNTER_ENABLED_NS);

        if (index == coverage->counters->len || !running_ns)
            continue;
        shares[index].running += weight * running_ns;
        shares[index].scaled_to += weight * enabled_ns;
        shares[index].is_rough |= weight > 0 && scan.step_s > 1 &&
                                  enabled_ns < COVERAGE_WHOLE_SHARE * scan.step_s * NS_PER_S;
    }
}

static json_t *json_share(double share)
{
    return json_real(round(MIN(share, 1) * 1000) / 1000);
}

static void note_shares(struct reading *reading, const char *name, const struct shares *shares)
{
    if (shares->scaled_to < COVERAGE_WHOLE_SHARE)
        reading_note(reading, "%s was measured in only part of this CPU time (%.0f%%)", name,
                     100 * shares->scaled_to);
    if (shares->scaled_to < COVERAGE_WHOLE_SHARE && shares->is_rough)
        reading_note(reading,
                     "the measured part is an estimate that spreads the work evenly over "
                     "its stored windows, and far too high for a brief program that used "
                     "the counters itself; `by=time step=1s` shows which seconds have counts");
    if (shares->running < COVERAGE_WHOLE_SHARE * shares->scaled_to)
        reading_note(reading, "%s was multiplexed: it ran for %.0f%% of its time, and is scaled",
                     name, 100 * shares->running / shares->scaled_to);
}

void counter_quality_report(struct reading *reading, uint64_t given, uint64_t missing)
{
    struct coverage *coverage = reading->coverage;
    struct shares shares[COVERAGE_MAX_COUNTERS] = { 0 };
    json_t *all = json_object();

    json_object_set_new(reading->quality, "counters", all);
    read_shares(reading, shares);
    for (size_t i = 0; i < coverage->counters->len; i++) {
        const char *name = g_array_index(coverage->counters, struct counter, i).name;

        json_object_set_new(all, name,
                            json_pack("{so so}", "coverage", json_share(shares[i].running),
                                      "scaled_to", json_share(shares[i].scaled_to)));
        coverage->lacks_counts |= shares[i].scaled_to < COVERAGE_WHOLE_SHARE || missing >> i & 1;
        if ((missing & ~coverage->dropped) >> i & 1)
            reading_note(reading,
                         shares[i].running || given >> i & 1
                             ? "%s is null where it was not measured"
                             : "%s is null: it never had a counter in this time",
                         name);
        if (given >> i & 1)
            note_shares(reading, name, &shares[i]);
    }
}
