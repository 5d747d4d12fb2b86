/* The derived columns of `usage`, from the formulas that the store has for each node. */
#pragma once

#include "query/table.h"

/* Behind each side of a ratio. */
#define DERIVED_LEAST_SAMPLES 10

/* Those of etc/builtin-groups.conf, for help and the OpenAPI description. */
/* clang-format off */
#define DERIVED_COLUMNS \
    { "ipc", TYPE_REAL, "instructions per cycle; it and the next are present where their events were counted" }, \
    { "branch_miss_rate", TYPE_REAL, "the share of branches that were mispredicted" }, \
    { "l1_miss_rate", TYPE_REAL, "the share of accesses to the first data cache that missed" }, \
    { "l2_miss_rate", TYPE_REAL, "the same for the second level" }, \
    { "l3_miss_rate", TYPE_REAL, "the same for the third level" }, \
    { "cache_miss_rate", TYPE_REAL, "cache-misses per cache-references, on other CPUs" }, \
    { "gflop", TYPE_REAL, "billions of floating-point operations" }, \
    { "gflop_per_cpu_s", TYPE_REAL, "the same for each second of CPU time: the GFLOP/s of one busy CPU" }, \
    { "memory_gb_per_cpu_s", TYPE_REAL, "GB to and from memory for each second of CPU time, on A64FX" }
/* clang-format on */
#define DERIVED_COLUMN_COUNT (sizeof((struct column[]){ DERIVED_COLUMNS }) / sizeof(struct column))

/* One column's part of a group's sums. */
struct derived_sums {
    double sides[2]; /* above and below the line */
    int64_t samples[2];
    uint64_t inputs; /* as bits of the coverage */
    bool has_counts, is_ratio;
};

/* After coverage_read_counters(). */
struct derived *derived_new(struct reading *reading);
void derived_free(struct derived *derived);

size_t derived_count(const struct derived *derived);

/* The rows that follow are of this window. */
void derived_enter(struct derived *derived, int64_t node, int64_t window_s);

/* The input is a counter's place in the coverage, or this, with an amount in nanoseconds. */
#define DERIVED_CPU_TIME SIZE_MAX
void derived_add(const struct derived *derived, struct derived_sums *sums, size_t input,
                 int64_t samples, int64_t amount);

void derived_add_columns(const struct derived *derived);
/* Writes one value for each column, and notes why any is null. `uncovered` has the counters that
 * missed a part of any of the group's windows. */
void derived_write(struct derived *derived, const struct derived_sums *sums, uint64_t uncovered,
                   struct value *values);

/* Whether `usage` has a dimension or a measure of this name that no formula gives. */
bool derived_name_is_taken(const char *name);
