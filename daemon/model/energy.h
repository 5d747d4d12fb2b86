/* What energy meters measure, and their readings. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define GPU_NONE (-1)

/* What one meter covers. It never changes, and lasts as long as the program. */
struct domain {
    const char *name;   /* unique on the node: package-0, package-0/dram, node, gpu-1 */
    const char *source; /* the interface that it is read through: powercap, nvml */
    bool in_total;      /* those that are lie apart, and together are all that is measured */
    const struct domain *inside; /* the smallest other one that is known to contain it, or NULL */
    /* Whose work draws its power: a GPU's, or that of some CPUs (uint16_t), or with NULL of all. */
    int32_t gpu;
    const GArray *cpus;
    bool is_gauge;         /* it gives watts, which are integrated */
    int64_t resolution_uj; /* of a counter */
};

/* What a meter counted between two usable readings. A domain's steps come in order, and do not
 * overlap. Times are CLOCK_MONOTONIC_RAW, as those of samples are. */
struct meter_step {
    const struct domain *domain;
    uint64_t start_ns, end_ns;
    int64_t energy_uj;
    /* Under `phasor run`, the time for which any program kept the domain's CPUs busy; otherwise 0.
     * Each end is off by up to 10 ms a CPU, but sums of steps are no worse. */
    int64_t busy_ns;
    /* Not 0 where measuring began or ended, if it was cut from a longer one by time or its span is
     * in doubt: the standard error of that. */
    int64_t cut_error_uj;
};

/* How the energy above idle came to a process. */
enum energy_rule {
    RULE_FIT,
    RULE_CPU_TIME,
    RULE_GPU_UTIL,
    RULES
};

/* In the store and in `quality`. */
static inline const char *energy_rule_name(enum energy_rule rule)
{
    return rule == RULE_FIT ? "fit" : rule == RULE_CPU_TIME ? "cpu_time" : "gpu_util";
}
