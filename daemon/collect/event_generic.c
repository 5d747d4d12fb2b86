#include "collect/event_generic.h"

#include <linux/perf_event.h>

/* In each list of names, the first is the one that answers use. */
#define NAMES_MAX 5

static const struct plain_event {
    uint32_t type;
    uint64_t config;
    const char *names[NAMES_MAX];
    const char *description;
} plain_events[] = {
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_CPU_CYCLES,
      { "cycles", "cpu-cycles" },
      "clock cycles of the core" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_INSTRUCTIONS,
      { "instructions" },
      "instructions that completed" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_CACHE_REFERENCES,
      { "cache-references" },
      "accesses to a cache of the driver's choice" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_CACHE_MISSES,
      { "cache-misses" },
      "misses in the cache of cache-references" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
      { "branches", "branch-instructions" },
      "branches" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_BRANCH_MISSES,
      { "branch-misses" },
      "mispredicted branches" },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, { "bus-cycles" }, "cycles of the bus clock" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
      { "stalled-cycles-frontend", "idle-cycles-frontend" },
      "cycles in which no instruction was ready to issue" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
      { "stalled-cycles-backend", "idle-cycles-backend" },
      "cycles in which execution was held up" },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_REF_CPU_CYCLES,
      { "ref-cycles" },
      "cycles at a fixed frequency" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_CPU_CLOCK,
      { "cpu-clock", "none" },
      "CPU time, which is always sampled" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_TASK_CLOCK,
      { "task-clock" },
      "CPU time, which is always sampled" },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, { "page-faults", "faults" }, "page faults" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_PAGE_FAULTS_MIN,
      { "minor-faults" },
      "page faults that needed no I/O" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_PAGE_FAULTS_MAJ,
      { "major-faults" },
      "page faults that needed I/O" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_CONTEXT_SWITCHES,
      { "context-switches", "cs" },
      "times that a thread left its CPU" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_CPU_MIGRATIONS,
      { "cpu-migrations", "migrations" },
      "moves to another CPU" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_ALIGNMENT_FAULTS,
      { "alignment-faults" },
      "unaligned accesses that the kernel mended" },
    { PERF_TYPE_SOFTWARE,
      PERF_COUNT_SW_EMULATION_FAULTS,
      { "emulation-faults" },
      "instructions that the kernel emulated" },
};

static const char *const cache_names[][NAMES_MAX] = {
    [PERF_COUNT_HW_CACHE_L1D] = { "L1-dcache", "l1d", "l1-d", "L1-data" },
    [PERF_COUNT_HW_CACHE_L1I] = { "L1-icache", "l1i", "l1-i", "L1-instruction" },
    [PERF_COUNT_HW_CACHE_LL] = { "LLC" },
    [PERF_COUNT_HW_CACHE_DTLB] = { "dTLB", "d-tlb", "Data-TLB" },
    [PERF_COUNT_HW_CACHE_ITLB] = { "iTLB", "i-tlb", "Instruction-TLB" },
    [PERF_COUNT_HW_CACHE_BPU] = { "branch", "bpu", "btb", "bpc" },
    [PERF_COUNT_HW_CACHE_NODE] = { "node" },
};

/* By operation, then accesses and misses. */
static const char *const cache_use_names[][2][NAMES_MAX] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = { { "loads", "load", "read" },
                                      { "load-misses", "load-miss", "read-misses", "misses" } },
    [PERF_COUNT_HW_CACHE_OP_WRITE] = { { "stores", "store", "write" },
                                       { "store-misses", "store-miss", "write-misses" } },
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = { { "prefetches", "prefetch" },
                                          { "prefetch-misses", "prefetch-miss" } },
};

static void add_generic(GArray *generic, uint32_t type, uint64_t config, const char *start,
                        const char *end)
{
    struct event_spec spec = { .type = type, .config = config };

    g_snprintf(spec.name, sizeof(spec.name), "%s%s%s", start, *end ? "-" : "", end);
    g_array_append_val(generic, spec);
}

static void add_cache_events(GArray *generic, uint64_t cache, const char *cache_name)
{
    for (uint64_t op = 0; op < G_N_ELEMENTS(cache_use_names); op++)
        for (uint64_t misses = 0; misses < 2; misses++)
            for (const char *const *use = cache_use_names[op][misses]; *use; use++)
                add_generic(generic, PERF_TYPE_HW_CACHE, cache | op << 8 | misses << 16, cache_name,
                            *use);
}

GArray *event_generic_list(void)
{
    GArray *generic = g_array_new(false, false, sizeof(struct event_spec));

    for (size_t i = 0; i < G_N_ELEMENTS(plain_events); i++)
        for (const char *const *name = plain_events[i].names; *name; name++)
            add_generic(generic, plain_events[i].type, plain_events[i].config, *name, "");
    for (size_t cache = 0; cache < G_N_ELEMENTS(cache_names); cache++)
        for (const char *const *name = cache_names[cache]; *name; name++)
            add_cache_events(generic, cache, *name);
    return generic;
}

const char *event_generic_describe(const struct event_spec *spec)
{
    for (size_t i = 0; i < G_N_ELEMENTS(plain_events); i++) {
        if (plain_events[i].type == spec->type && plain_events[i].config == spec->config)
            return plain_events[i].description;
    }
    return "the driver's nearest event for this use of that cache";
}
