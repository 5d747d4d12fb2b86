/* What the views that sum sampled CPU time have in common. */
#pragma once

#include "query/groups.h"
#include "query/scan.h"

/* The columns of `usage`, as struct facts lists them. */
#define USAGE_COLUMNS "series, event, samples, amount, energy_uj, idle_uj, error_uj"
/* The same, for rows of an answer that are whole jobs. */
#define JOB_USAGE_COLUMNS "series, event, samples, amount, energy_uj, idle_uj, job_error_uj"
enum {
    USAGE_SERIES,
    USAGE_EVENT,
    USAGE_SAMPLES,
    USAGE_AMOUNT,
    USAGE_ENERGY_UJ,
    USAGE_IDLE_UJ,
    USAGE_ERROR_UJ
};

struct cpu_time {
    int64_t samples, cpu_ns, unsampled_ns, energy_uj, idle_uj, error_uj;
};

/* clang-format off */
#define USAGE_ENERGY_COLUMN { "energy_j", TYPE_ENERGY_UJ, "estimated energy above idle" }
#define USAGE_ENERGY_WITH_IDLE_COLUMN \
    { "energy_with_idle_j", TYPE_ENERGY_UJ, \
      "the same, with idle power for the share of the CPUs that it took" }
#define USAGE_ENERGY_ERROR_COLUMN { "energy_error_j", TYPE_ENERGY_UJ, "the standard error of energy_j" }
/* clang-format on */

/* Whether the request tells a program's processes, threads or CPUs apart. */
bool sampled_needs_threads(const struct request *request);

/* Whether each row of the answer has all that some users ran in some jobs. */
bool sampled_is_by_job(const struct request *request);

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
    add_saturating(&sum->error_uj, amount->error_uj);
}

/* Says so if nothing matches, and then makes the one row of a query without by=. */
void sampled_close_groups(struct groups *groups);
/* Sets energy_j, energy_with_idle_j and energy_error_j. */
void sampled_write_energy(const struct request *request, struct value values[3],
                          const struct cpu_time *time, uint64_t covered);
/* The fit's error together with that of sampling. A process's CPU time is the kernel's, and good to
 * about a sample; only its division rests on the samples. */
struct value sampled_energy_error(const struct cpu_time *time, bool is_whole_processes,
                                  uint64_t covered);

/* Sets samples and unsampled_s in `quality`, with the notes on CPU time and energy. For `given`
 * and `missing` see coverage.h. */
void sampled_report(struct reading *reading, const struct cpu_time *total, uint64_t given,
                    uint64_t missing);
