#include "query/gpu_usage.h"

#include <math.h>

#include "model/each.h"
#include "model/gpu.h"
#include "model/units.h"
#include "query/coverage.h"
#include "query/scope.h"

static const struct facts gpu_facts = {
    "gpu_usage",
    "series, gpu, in_total, first_s, until_s, rated_ns, busy_ns, memory_bytes, metered, "
    "energy_uj, idle_uj, error_uj",
    NULL, 1
};

enum {
    SERIES,
    GPU,
    IN_TOTAL,
    FIRST_S,
    UNTIL_S,
    RATED_NS,
    BUSY_NS,
    MEMORY_BYTES,
    METERED,
    ENERGY_UJ,
    IDLE_UJ,
    ERROR_UJ
};

/* Where a process takes or leaves a GPU within one window. Processes that hold one together count
 * its time once, and only their memory adds up. */
struct edge {
    struct gpu_sums *sums;
    int64_t node, gpu, time_s;
    int64_t holders, rated_ns, memory_bytes; /* what changes */
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_time(const void *a, const void *b)
{
    const struct edge *x = a, *y = b;

    return COMPARE((uintptr_t)x->sums, (uintptr_t)y->sums)
               ?: COMPARE(x->time_s, y->time_s) ?: COMPARE(x->holders, y->holders);
}

static int by_gpu(const void *a, const void *b)
{
    const struct edge *x = a, *y = b;

    return COMPARE(x->node, y->node) ?: COMPARE(x->gpu, y->gpu) ?: by_time(a, b);
}

static void add_peaks(GArray *edges)
{
    int64_t memory_bytes = 0;

    g_array_sort(edges, by_time);
    EACH (struct edge, edge, edges) {
        add_saturating(&memory_bytes, edge->memory_bytes);
        edge->sums->memory_bytes = MAX(edge->sums->memory_bytes, memory_bytes);
    }
}

/* Edges are whole seconds, and a process's own time is exact. */
static void add_rated_times(GArray *edges)
{
    int64_t holders = 0, from_s = 0, longest_ns = 0, all_ns = 0;

    g_array_sort(edges, by_gpu);
    EACH (struct edge, edge, edges) {
        if (!holders) {
            from_s = edge->time_s;
            longest_ns = all_ns = 0;
        }
        holders += edge->holders;
        longest_ns = MAX(longest_ns, edge->rated_ns);
        add_saturating(&all_ns, edge->rated_ns);
        if (!holders)
            add_saturating(&edge->sums->rated_ns,
                           CLAMP((edge->time_s - from_s) * NS_PER_S, longest_ns, all_ns));
    }
}

static void close_window(GArray *edges)
{
    add_peaks(edges);
    add_rated_times(edges);
    g_array_set_size(edges, 0);
}

static void add_edges(GArray *edges, const struct scan *scan, int64_t node, struct gpu_sums *sums)
{
    int64_t end_s = scan->time_s + scan->step_s;
    int64_t from_s = CLAMP(scan_integer(scan, FIRST_S), scan->time_s, end_s - 1);
    int64_t memory_bytes = MAX(scan_integer(scan, MEMORY_BYTES), 0), gpu = scan_integer(scan, GPU);
    struct edge both[] = {
        { sums, node, gpu, from_s, 1, scan_span_ns(scan, RATED_NS), memory_bytes },
        { sums, node, gpu, CLAMP(scan_integer(scan, UNTIL_S), from_s + 1, end_s), -1, 0,
          -memory_bytes },
    };

    g_array_append_vals(edges, both, G_N_ELEMENTS(both));
}

static void add_amounts(struct gpu_sums *sums, const struct scan *scan)
{
    sums->is_held = true;
    sums->has_memory |= scan_integer(scan, MEMORY_BYTES) != GPU_UNKNOWN;
    sums->is_metered |= scan_integer(scan, METERED) != 0;
    add_saturating(&sums->busy_ns, scan_integer(scan, BUSY_NS));
    add_saturating(&sums->own_uj, scan_integer(scan, ENERGY_UJ));
    if (!scan_integer(scan, IN_TOTAL))
        return;
    sums->is_in_total = true;
    add_saturating(&sums->energy_uj, scan_integer(scan, ENERGY_UJ));
    add_saturating(&sums->idle_uj, scan_integer(scan, IDLE_UJ));
    add_saturating(&sums->error_uj, scan_integer(scan, ERROR_UJ));
}

void gpu_usage_sum(struct reading *reading, gpu_sums_finder *find, void *data)
{
    g_autoptr(GArray) edges = g_array_new(false, false, sizeof(struct edge));
    g_auto(Scan) scan = { 0 };
    int64_t time_s = -1;

    for (scan_start(&scan, reading, &gpu_facts, &reading->scope->plan); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, SERIES));
        GBytes *gpu = catalog_entry_if_used(reading, CATALOG_GPU, scan_integer(&scan, GPU))->label;
        struct gpu_sums *sums = series && gpu ? find(&scan, series, gpu, data) : NULL;

        if (!sums)
            continue;
        if (scan.time_s != time_s)
            close_window(edges);
        time_s = scan.time_s;
        add_amounts(sums, &scan);
        add_edges(edges, &scan, series->node->id, sums);
    }
    close_window(edges);
}

void gpu_usage_add_energy(const struct gpu_sums *sums, struct value *energy,
                          struct value *with_idle, struct value *error)
{
    error->integer = fmin(hypot(error->integer, sums->error_uj), 0x1p62);
    add_saturating(&energy->integer, sums->energy_uj);
    if (with_idle) {
        add_saturating(&with_idle->integer, sums->energy_uj);
        add_saturating(&with_idle->integer, sums->idle_uj);
    }
}

void gpu_usage_write(const struct gpu_sums *sums, struct value values[GPU_MEASURES],
                     struct gpu_gaps *gaps)
{
    if (sums->rated_ns > 0)
        values[GPU_UTIL] = value_real(MIN((double)sums->busy_ns / sums->rated_ns, 1));
    values[GPU_MEM_BYTES] = value_if(sums->has_memory, sums->memory_bytes);
    values[GPU_ENERGY_J] = value_if(sums->is_metered, sums->own_uj);
    gaps->has_held |= sums->is_held;
    gaps->has_unheld |= !sums->is_held;
    gaps->has_metered |= sums->is_metered;
    gaps->has_apart |= sums->is_metered && !sums->is_in_total;
    gaps->lacks_some |= sums->is_held && !(sums->rated_ns && sums->has_memory && sums->is_metered);
}

static bool splits_host_time(const struct request *request)
{
    for (size_t i = 0; i < request->by_count; i++) {
        enum catalog_kind kind = dimensions[request->by[i]].catalog;

        if (kind != CATALOG_NODE && kind != CATALOG_PROCESS && kind != CATALOG_GPU &&
            request->by[i] != DIMENSION_TIME)
            return true;
    }
    return false;
}

void gpu_usage_report(struct reading *reading, const struct gpu_gaps *gaps)
{
    if (gaps->has_unheld && !coverage_note_source(reading, "gpus", "GPUs were not measured"))
        reading_note(reading, "GPU columns are null in rows that held no GPU; only processes hold "
                              "one, not their threads, phases or functions");
    if (gaps->lacks_some)
        reading_note(reading, "GPU columns are null where the driver did not give them; with MIG "
                              "it gives no utilisation");
    if (gaps->has_metered)
        reading_note(reading,
                     "a GPU's energy above idle is split between its processes by their "
                     "utilisation, and is part of energy_j%s",
                     gaps->has_apart ? " unless the meter around that GPU missed it" : "");
    if (gaps->has_held && splits_host_time(reading->request))
        reading_note(reading, "GPU work has no thread, CPU, phase, state or function, and is in "
                              "the rows where those are null");
}
