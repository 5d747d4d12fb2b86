/* Resolves event names: perf's own from a table, and the rest through libpfm4. */
#include "collect/event_names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "model/error.h"

/* In each list of names, the first is the one that answers use. */
#define NAMES_MAX 5

static const struct plain_event {
    uint32_t type;
    uint64_t config;
    const char *names[NAMES_MAX];
} plain_events[] = {
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, { "cycles", "cpu-cycles" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, { "instructions" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, { "cache-references" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, { "cache-misses" } },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
      { "branches", "branch-instructions" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, { "branch-misses" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, { "bus-cycles" } },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
      { "stalled-cycles-frontend", "idle-cycles-frontend" } },
    { PERF_TYPE_HARDWARE,
      PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
      { "stalled-cycles-backend", "idle-cycles-backend" } },
    { PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES, { "ref-cycles" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, { "cpu-clock", "none" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, { "task-clock" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, { "page-faults", "faults" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, { "minor-faults" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, { "major-faults" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, { "context-switches", "cs" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS, { "cpu-migrations", "migrations" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS, { "alignment-faults" } },
    { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS, { "emulation-faults" } },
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

/* One struct event_spec for each spelling, an event's own name before its aliases. */
static GArray *list_generic(void)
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

static bool resolve_generic(const GArray *generic, const char *name, struct event_spec *spec)
{
    g_autofree char *dashed = g_strdelimit(g_strdup(name), " _", '-');

    for (guint i = 0; i < generic->len; i++) {
        if (!g_ascii_strcasecmp(g_array_index(generic, struct event_spec, i).name, dashed)) {
            *spec = g_array_index(generic, struct event_spec, i);
            return true;
        }
    }
    return false;
}

static bool resolve_raw(const char *name, struct event_spec *spec)
{
    guint64 code;

    if (g_ascii_tolower(*name++) != 'r')
        return false;
    if (!g_ascii_strncasecmp(name, "0x", 2))
        name += 2;
    if (!g_ascii_string_to_unsigned(name, 16, 0, G_MAXUINT64, &code, NULL))
        return false;
    *spec = (struct event_spec){ .type = PERF_TYPE_RAW, .config = code };
    g_snprintf(spec->name, sizeof(spec->name), "r%04" G_GINT64_MODIFIER "x", code);
    return true;
}

/* Returns libpfm4's status. */
static int resolve_model_specific(const char *name, struct event_spec *spec)
{
    struct perf_event_attr attr = { .size = sizeof(attr) };
    pfm_perf_encode_arg_t encoding = { .attr = &attr, .size = sizeof(encoding) };
    int status = pfm_initialize();

    if (status == PFM_SUCCESS)
        status = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding);
    *spec = (struct event_spec){
        .type = attr.type,
        .config = attr.config,
        .config1 = attr.config1,
        .config2 = attr.config2,
        .exclude_user = attr.exclude_user,
        .exclude_kernel = attr.exclude_kernel,
    };
    g_strlcpy(spec->name, name, sizeof(spec->name));
    return status;
}

static void list_unit_masks(const pfm_event_info_t *event, GPtrArray *names)
{
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask = { .size = sizeof(mask) };

        if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK)
            g_ptr_array_add(names, g_strconcat(event->name, ":", mask.name, NULL));
    }
}

/* Returns whether libpfm4 knows this CPU. */
static bool list_model_specific(GPtrArray *names)
{
    bool knows_cpu = false;

    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        knows_cpu |= id != PFM_PMU_INTEL_X86_ARCH;
        for (int i = pmu.first_event; i != -1; i = pfm_get_event_next(i)) {
            pfm_event_info_t event = { .size = sizeof(event) };
            guint before = names->len;

            if (pfm_get_event_info(i, PFM_OS_NONE, &event) != PFM_SUCCESS)
                continue;
            list_unit_masks(&event, names);
            if (names->len == before)
                g_ptr_array_add(names, g_strdup(event.name));
        }
    }
    return knows_cpu;
}

static bool refuse(const GArray *generic, const char *name, int status, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    if (status == PFM_ERR_ATTR_VAL || status == PFM_ERR_ATTR_SET || status == PFM_ERR_FEATCOMB) {
        g_autofree char *shown = g_utf8_make_valid(name, -1);

        return error_set(error, ERROR_INVALID, "event “%s”: %s", shown, pfm_strerror(status));
    }
    for (guint i = 0; i < generic->len; i++)
        g_ptr_array_add(names, g_strdup(g_array_index(generic, struct event_spec, i).name));
    bool knows_cpu = list_model_specific(names);

    g_ptr_array_add(names, NULL);
    error_set_unknown(error, "event", name, (const char *const *)names->pdata);
    if (!knows_cpu && strpbrk(name, "_."))
        g_prefix_error(error, "libpfm4 does not know this CPU, so use a generic name or a raw code "
                              "such as r01c2: ");
    return false;
}

/* Cuts :u, :k or :uk off the name. */
static void take_levels(char *name, bool *user, bool *kernel)
{
    char *colon;

    while ((colon = strrchr(name, ':'))) {
        const char *levels = g_strchug(colon + 1);

        if (!*levels || levels[strspn(levels, "ukUK")])
            return;
        *user |= strpbrk(levels, "uU") != NULL;
        *kernel |= strpbrk(levels, "kK") != NULL;
        *colon = '\0';
        g_strchomp(name);
    }
}

static bool same_counter(const struct event_spec *a, const struct event_spec *b)
{
    return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
           a->config2 == b->config2;
}

/* However an event was spelled, it has one column. */
static void name_canonically(const GArray *generic, struct event_spec *spec)
{
    for (guint i = 0; i < generic->len; i++) {
        if (same_counter(&g_array_index(generic, struct event_spec, i), spec)) {
            g_strlcpy(spec->name, g_array_index(generic, struct event_spec, i).name,
                      sizeof(spec->name));
            break;
        }
    }
    if (spec->exclude_user != spec->exclude_kernel)
        g_strlcat(spec->name, spec->exclude_user ? ":k" : ":u", sizeof(spec->name));
}

static bool resolve(const GArray *generic, char *name, struct event_spec *spec, GError **error)
{
    bool user = false, kernel = false;

    take_levels(name, &user, &kernel);
    if (strlen(name) + sizeof(":u") > sizeof(spec->name))
        return refuse(generic, name, PFM_ERR_NOTFOUND, error);
    if (!resolve_generic(generic, name, spec) && !resolve_raw(name, spec)) {
        int status = resolve_model_specific(name, spec);

        if (status != PFM_SUCCESS)
            return refuse(generic, name, status, error);
    }
    if (user || kernel) {
        spec->exclude_user = !user;
        spec->exclude_kernel = !kernel;
    }
    name_canonically(generic, spec);
    return true;
}

static bool adds_nothing(const GArray *events, const struct event_spec *spec)
{
    for (guint i = 0; i < events->len; i++) {
        const struct event_spec *known = &g_array_index(events, struct event_spec, i);

        if (same_counter(known, spec) && known->exclude_user == spec->exclude_user &&
            known->exclude_kernel == spec->exclude_kernel)
            return true;
    }
    return spec->type == PERF_TYPE_SOFTWARE &&
           (spec->config == PERF_COUNT_SW_CPU_CLOCK || spec->config == PERF_COUNT_SW_TASK_CLOCK);
}

GArray *event_names_parse(const char *list, GError **error)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct event_spec));
    g_autoptr(GArray) generic = list_generic();
    g_auto(GStrv) names = g_strsplit(list, ",", -1);

    for (char **name = names; *name; name++) {
        struct event_spec spec = { 0 };

        if (!*g_strstrip(*name))
            continue;
        if (!resolve(generic, *name, &spec, error))
            return NULL;
        if (adds_nothing(events, &spec))
            continue;
        if (events->len == EVENTS_MAX) {
            error_set(error, ERROR_INVALID, "more than %d events; leave some out", EVENTS_MAX);
            return NULL;
        }
        g_array_append_val(events, spec);
    }
    return g_steal_pointer(&events);
}
