/* Resolves event names: generic ones and raw codes, then those of sysfs, then libpfm4's. */
#include "collect/event_names.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "collect/event_generic.h"
#include "collect/event_sysfs.h"
#include "model/each.h"
#include "model/error.h"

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

/* Returns whether it has any. */
static bool list_unit_masks(const pfm_event_info_t *event, event_names_visit *visit, void *data)
{
    bool has_any = false;

    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask = { .size = sizeof(mask) };

        if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        g_autofree char *name = g_strconcat(event->name, ":", mask.name, NULL);
        g_autofree char *description =
            g_strdup_printf("%s (%s)", mask.desc ?: "", event->desc ?: "");

        visit(data, "libpfm4", name, description);
        has_any = true;
    }
    return has_any;
}

/* Returns whether libpfm4 knows this CPU. */
static bool list_model_specific(event_names_visit *visit, void *data)
{
    bool knows_cpu = false;

    pfm_initialize();
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        knows_cpu |= id != PFM_PMU_INTEL_X86_ARCH;
        for (int i = pmu.first_event; i != -1; i = pfm_get_event_next(i)) {
            pfm_event_info_t event = { .size = sizeof(event) };

            if (pfm_get_event_info(i, PFM_OS_NONE, &event) == PFM_SUCCESS &&
                !list_unit_masks(&event, visit, data))
                visit(data, "libpfm4", event.name, event.desc);
        }
    }
    return knows_cpu;
}

static bool same_counter(const struct event_spec *a, const struct event_spec *b)
{
    return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
           a->config2 == b->config2;
}

/* The generic event that counts the same, under its own name; or NULL. */
static const struct event_spec *find_generic(const GArray *generic, const struct event_spec *spec)
{
    EACH (struct event_spec, known, generic) {
        if (same_counter(known, spec))
            return known;
    }
    return NULL;
}

bool event_names_list(const char *sys_root, event_names_visit *visit, void *data)
{
    g_autoptr(GArray) generic = event_generic_list();
    g_autoptr(GArray) sysfs = event_sysfs_list(sys_root);

    EACH (struct event_spec, spec, generic) {
        if (find_generic(generic, spec) == spec)
            visit(data, "generic", spec->name, event_generic_describe(spec));
    }
    EACH (struct sysfs_name, entry, sysfs)
        visit(data, entry->is_uncore ? "uncore" : "sysfs", entry->name, entry->terms);
    return list_model_specific(visit, data);
}

/* EVENT of PMU/EVENT/. */
static char *short_name(const char *name)
{
    const char *start = strchr(name, '/') + 1;

    return g_strndup(start, strcspn(start, "/"));
}

static void add_suggestion(void *names, const char *kind, const char *name, const char *description)
{
    g_ptr_array_add(names, g_strdup(name));
}

static bool refuse(const char *sys_root, const char *name, const char *const *others, int status,
                   GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    if (status == PFM_ERR_ATTR_VAL || status == PFM_ERR_ATTR_SET || status == PFM_ERR_FEATCOMB) {
        g_autofree char *shown = g_utf8_make_valid(name, -1);

        return error_set(error, ERROR_INVALID, "event “%s”: %s", shown, pfm_strerror(status));
    }
    g_autoptr(GArray) generic = event_generic_list();
    g_autoptr(GArray) sysfs = event_sysfs_list(sys_root);

    for (; others && *others; others++)
        g_ptr_array_add(names, g_strdup(*others));
    EACH (struct event_spec, spec, generic)
        g_ptr_array_add(names, g_strdup(spec->name));
    EACH (struct sysfs_name, entry, sysfs)
        g_ptr_array_add(names, entry->is_core ? short_name(entry->name) : g_strdup(entry->name));
    bool knows_cpu = list_model_specific(add_suggestion, names);

    g_ptr_array_add(names, NULL);
    error_set_unknown(error, "event", name, (const char *const *)names->pdata);
    if (!knows_cpu && strpbrk(name, "_."))
        g_prefix_error(error, "libpfm4 does not know this CPU, so use a name from `phasor events`, "
                              "a raw code such as r01c2, or cpu/event=0xc2,umask=0x01/: ");
    return false;
}

/* Where the levels start: after the last colon or, as perf writes them, the closing slash. */
static char *find_levels(char *name)
{
    char *mark = strrchr(name, ':') ?: strrchr(name, '/');
    char *levels = mark ? mark + 1 + strspn(mark + 1, " ") : NULL;

    return levels && *levels && !levels[strspn(levels, "ukUK")] ? mark + (*mark == '/') : NULL;
}

const char *event_names_take_levels(char *name)
{
    bool user = false, kernel = false;

    for (char *levels; (levels = find_levels(name)); g_strchomp(name)) {
        user |= strpbrk(levels, "uU") != NULL;
        kernel |= strpbrk(levels, "kK") != NULL;
        *levels = '\0';
    }
    return user == kernel ? "" : user ? ":u" : ":k";
}

static bool resolve_sysfs(const char *sys_root, const char *text, struct event_spec *spec,
                          bool *is_named, GError **error)
{
    g_autoptr(GArray) instances = event_sysfs_resolve(sys_root, text, error);

    if (!instances)
        return false;
    const struct sysfs_event *event = &g_array_index(instances, struct sysfs_event, 0);

    *spec = event->spec;
    *is_named = event->is_named;
    if (*event->cpumask)
        return error_set(error, ERROR_INVALID,
                         "%s counts for a whole socket, and cannot be sampled; the group `memory` "
                         "reads such events",
                         spec->name);
    return instances->len == 1 ||
           error_set(error, ERROR_INVALID, "%s fits %u PMUs; add the number of one, as in PMU_0",
                     spec->name, instances->len);
}

/* The events of a core's PMU do without its name. Returns PMU/EVENT/, or NULL. */
static char *find_core_event(const char *sys_root, const char *name)
{
    g_autoptr(GArray) sysfs = event_sysfs_list(sys_root);

    EACH (struct sysfs_name, entry, sysfs) {
        g_autofree char *own = short_name(entry->name);

        if (entry->is_core && g_ascii_strcasecmp(own, name) == 0)
            return g_steal_pointer(&entry->name);
    }
    return NULL;
}

static bool resolve_specific(const char *sys_root, const char *name, const char *const *others,
                             struct event_spec *spec, bool *is_named, GError **error)
{
    if (strchr(name, '/'))
        return resolve_sysfs(sys_root, name, spec, is_named, error);
    g_autofree char *whole = find_core_event(sys_root, name);

    if (!whole) {
        int status = resolve_model_specific(name, spec);

        return status == PFM_SUCCESS || refuse(sys_root, name, others, status, error);
    }
    if (!resolve_sysfs(sys_root, whole, spec, is_named, error))
        return false;
    g_strlcpy(spec->name, name, sizeof(spec->name));
    return true;
}

bool event_names_resolve(const char *sys_root, const char *text, const char *const *others,
                         struct event_spec *spec, GError **error)
{
    g_autoptr(GArray) generic = event_generic_list();
    g_autofree char *name = g_strdup(text);
    const char *levels = event_names_take_levels(name);
    bool is_named = false;

    if (strlen(name) + sizeof(":u") > sizeof(spec->name))
        return refuse(sys_root, name, others, PFM_ERR_NOTFOUND, error);
    if (!resolve_generic(generic, name, spec) && !resolve_raw(name, spec) &&
        !resolve_specific(sys_root, name, others, spec, &is_named, error))
        return false;
    if (*levels) {
        spec->exclude_user = levels[1] == 'k';
        spec->exclude_kernel = levels[1] == 'u';
    }
    /* However an event was spelled, it has one column. */
    const struct event_spec *same = find_generic(generic, spec);

    if (same && !is_named)
        g_strlcpy(spec->name, same->name, sizeof(spec->name));
    if (spec->exclude_user != spec->exclude_kernel)
        g_strlcat(spec->name, spec->exclude_user ? ":k" : ":u", sizeof(spec->name));
    return true;
}

bool event_names_add(GArray *events, const struct event_spec *spec, bool needs_name, GError **error)
{
    if (spec->type == PERF_TYPE_SOFTWARE &&
        (spec->config == PERF_COUNT_SW_CPU_CLOCK || spec->config == PERF_COUNT_SW_TASK_CLOCK))
        return true;
    EACH (struct event_spec, known, events) {
        bool has_name = g_ascii_strcasecmp(known->name, spec->name) == 0;
        bool is_same = same_counter(known, spec) && known->exclude_user == spec->exclude_user &&
                       known->exclude_kernel == spec->exclude_kernel;

        if (is_same && (has_name || !needs_name))
            return true;
        if (has_name)
            return error_set(error, ERROR_INVALID, "two different events are named %s", spec->name);
    }
    if (events->len == EVENTS_MAX)
        return error_set(error, ERROR_INVALID, "more than %d events; leave some out", EVENTS_MAX);
    g_array_append_vals(events, spec, 1);
    return true;
}

GStrv event_names_split(const char *list)
{
    GPtrArray *items = g_ptr_array_new();

    while (*list) {
        const char *end = list;

        for (bool is_inside = false; *end && (is_inside || *end != ','); end++)
            is_inside ^= *end == '/';
        g_autofree char *item = g_strstrip(g_strndup(list, end - list));

        if (*item)
            g_ptr_array_add(items, g_steal_pointer(&item));
        list = end + (*end == ',');
    }
    g_ptr_array_add(items, NULL);
    return (GStrv)g_ptr_array_free(items, false);
}

GArray *event_names_parse(const char *list, GError **error)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct event_spec));
    g_auto(GStrv) names = event_names_split(list);

    for (char **name = names; *name; name++) {
        struct event_spec spec = { 0 };

        if (!event_names_resolve("/sys", *name, NULL, &spec, error) ||
            !event_names_add(events, &spec, false, error))
            return NULL;
    }
    return g_steal_pointer(&events);
}
