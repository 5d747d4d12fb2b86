/* What the views that sum sampled CPU time have in common. */
#pragma once

#include "query/groups.h"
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

/* clang-format off */
#define USAGE_ENERGY_COLUMN { "energy_j", TYPE_ENERGY_UJ, "estimated energy above idle" }
#define USAGE_ENERGY_WITH_IDLE_COLUMN \
    { "energy_with_idle_j", TYPE_ENERGY_UJ, \
      "the same, with idle power for the share of the CPUs that it took" }
/* clang-format on */

/* Whether the request tells a program's processes, threads or CPUs apart. */
bool sampled_needs_threads(const struct request *request);

/* Scans facts that start with USAGE_COLUMNS over the scope's plan. */
void sampled_start_scan(struct scan *scan, struct reading *reading, const struct facts *facts);
/* In such a scan. NULL if the row's CPU is not selected. */
GBytes *sampled_label_cpu(const struct scan *scan);

/* From a row of event 0. */
struct cpu_time sampled_read_cpu_time(const struct scan *scan);

static inline void sampled_add_cpu_time(struct cpu_time *sum, const struct cpu_time *amount)
{
    add_saturating(&sum->samples, amount->samples);
    add_saturating(&sum->cpu_ns, amount->cpu_ns);
    add_saturating(&sum->unsampled_ns, amount->unsampled_ns);
    add_saturating(&sum->energy_uj, amount->energy_uj);
    add_saturating(&sum->idle_uj, amount->idle_uj);
}

/* Says so if nothing matches, and then makes the one row of a query without by=. */
void sampled_close_groups(struct groups *groups);
void sampled_write_energy(struct value values[2], const struct cpu_time *time, uint64_t covered);

/* Sets samples and unsampled_s in `quality`, with the notes on CPU time and energy. For `given`
 * and `missing` see coverage.h. */
void sampled_report(struct reading *reading, const struct cpu_time *total, uint64_t given,
                    uint64_t missing);
