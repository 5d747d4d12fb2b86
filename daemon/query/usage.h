/* What the views that sum sampled CPU time have in common. */
#pragma once

#include "query/scan.h"

/* The columns of `usage`, as struct facts lists them. */
#define USAGE_COLUMNS "series, event, samples, amount, energy_uj, idle_uj"
enum {
    USAGE_SERIES,
    USAGE_EVENT,
    USAGE_SAMPLES,
    USAGE_AMOUNT,
    USAGE_ENERGY_UJ,
    USAGE_IDLE_UJ
};

struct cpu_time {
    int64_t samples, cpu_ns, unsampled_ns, energy_uj, idle_uj;
};

/* From a row of event 0. */
struct cpu_time usage_read_cpu_time(const struct scan *scan);
void usage_add_cpu_time(struct cpu_time *sum, const struct cpu_time *amount);

/* Sets samples and unsampled_s in `quality`, with the notes on CPU time and energy. For `given`
 * and `missing` see coverage.h. */
void usage_report(struct reading *reading, const struct cpu_time *total, uint64_t given,
                  uint64_t missing);
