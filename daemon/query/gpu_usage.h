/* Sums what processes had of GPUs, for the views that show it beside their CPU time. */
#pragma once

#include "query/groups.h"
#include "query/scan.h"

/* Starts as zeros. */
struct gpu_sums {
    int64_t rated_ns, busy_ns, memory_bytes;
    int64_t own_uj;                       /* above idle */
    int64_t energy_uj, idle_uj, error_uj; /* of the GPUs that are in the total */
    bool is_held, has_memory, is_metered, is_in_total;
};

enum {
    GPU_UTIL,
    GPU_MEM_BYTES,
    GPU_ENERGY_J,
    GPU_MEASURES
};

/* clang-format off */
#define GPU_COLUMNS \
    { "gpu_util", TYPE_REAL, "the share of the time in which its kernels ran on the GPUs that it held" }, \
    { "gpu_mem_bytes", TYPE_INTEGER, "the most GPU memory that it held at once" }, \
    { "gpu_energy_j", TYPE_ENERGY_UJ, "its share of what those GPUs used above idle" }
/* clang-format on */

/* Gives the sums that a row of the scan belongs to, or NULL. `gpu` is its label. */
typedef struct gpu_sums *gpu_sums_finder(const struct scan *scan, const struct series *series,
                                         GBytes *gpu, void *data);

/* Adds each selected row of the scope's plan to its sums. */
void gpu_usage_sum(struct reading *reading, gpu_sums_finder *find, void *data);

/* Adds the GPUs' energy to a row's energy_j, energy_with_idle_j (or NULL) and energy_error_j. */
void gpu_usage_add_energy(const struct gpu_sums *sums, struct value *energy,
                          struct value *with_idle, struct value *error);

/* What an answer's rows have and lack. Starts as zeros. */
struct gpu_gaps {
    bool has_held, has_unheld, has_metered, has_apart, lacks_some;
};

void gpu_usage_write(const struct gpu_sums *sums, struct value values[GPU_MEASURES],
                     struct gpu_gaps *gaps);
/* Notes what the measures are, and why any is null. */
void gpu_usage_report(struct reading *reading, const struct gpu_gaps *gaps);
