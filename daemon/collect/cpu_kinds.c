#include "collect/cpu_kinds.h"

#include <linux/perf_event.h>
#include <string.h>

#include "collect/cpu_list.h"
#include "collect/event_sysfs.h"
#include "model/each.h"

/* A generic event names its PMU in the upper half of config. */
#define PMU_TYPE_SHIFT 32

struct kind {
    uint32_t type;
    char *cpus;         /* such as 0-7,16 */
    GHashTable *events; /* struct event_spec by name */
};

struct cpu_kinds {
    GArray *all; /* empty unless there are several */
};

static char *read_text(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return text ? g_strchomp(text) : NULL;
}

static GHashTable *read_events(const char *sys_root, const char *pmu, const char *pmu_dir)
{
    GHashTable *events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autofree char *dir = g_build_filename(pmu_dir, "events", NULL);
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *text = g_strdup_printf("%s/%s/", pmu, name);
        g_autoptr(GArray) found = event_sysfs_resolve(sys_root, text, NULL);

        if (!found)
            continue;
        struct event_spec *spec = g_new(struct event_spec, 1);

        *spec = g_array_index(found, struct sysfs_event, 0).spec;
        g_hash_table_insert(events, g_ascii_strdown(name, -1), spec);
    }
    return events;
}

static void kind_clear(void *kind)
{
    g_hash_table_unref(((struct kind *)kind)->events);
    g_free(((struct kind *)kind)->cpus);
}

struct cpu_kinds *cpu_kinds_read(const char *sys_root)
{
    g_autofree char *devices = g_build_filename(sys_root, "bus/event_source/devices", NULL);
    g_autoptr(GDir) listing = g_dir_open(devices, 0, NULL);
    struct cpu_kinds *kinds = g_new(struct cpu_kinds, 1);

    kinds->all = g_array_new(FALSE, FALSE, sizeof(struct kind));
    g_array_set_clear_func(kinds->all, kind_clear);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *dir = g_build_filename(devices, name, NULL);
        /* The PMUs outside the cores have a `cpumask` instead. */
        g_autofree char *cpus = read_text(dir, "cpus");
        g_autofree char *type = cpus ? read_text(dir, "type") : NULL;

        if (!type)
            continue;
        struct kind kind = { g_ascii_strtoull(type, NULL, 10), g_steal_pointer(&cpus),
                             read_events(sys_root, name, dir) };

        g_array_append_val(kinds->all, kind);
    }
    if (kinds->all->len == 1)
        g_array_set_size(kinds->all, 0);
    return kinds;
}

void cpu_kinds_free(struct cpu_kinds *kinds)
{
    g_array_unref(kinds->all);
    g_free(kinds);
}

bool cpu_kinds_are_several(const struct cpu_kinds *kinds)
{
    return kinds->all->len;
}

static bool has_cpu(const struct kind *kind, int cpu)
{
    g_autoptr(GArray) cpus = cpu_list_parse(kind->cpus);

    EACH (uint16_t, listed, cpus) {
        if (*listed == cpu)
            return true;
    }
    return false;
}

/* Intel's large cores have the type PERF_TYPE_RAW, so only the name tells a bare code from one of
 * their events. */
static bool is_bare_code(const struct event_spec *spec)
{
    return spec->type == PERF_TYPE_RAW &&
           g_regex_match_simple("\\Ar[0-9a-f]+(:|\\z)", spec->name, G_REGEX_RAW, 0);
}

/* Gives the event the code that another kind has for its name, if it is a name in both. */
static bool translate(const struct kind *from, const struct kind *to, struct event_spec *spec)
{
    g_autofree char *name = g_ascii_strdown(spec->name, (gssize)strcspn(spec->name, ":"));
    const struct event_spec *source = g_hash_table_lookup(from->events, name);
    const struct event_spec *target = g_hash_table_lookup(to->events, name);

    if (!source || !target || source->config != spec->config)
        return false;
    spec->config = target->config;
    spec->config1 = target->config1;
    spec->config2 = target->config2;
    return true;
}

bool cpu_kinds_fit(const struct cpu_kinds *kinds, int cpu, struct event_spec *spec)
{
    const struct kind *here = NULL, *owner = NULL;

    EACH (struct kind, kind, kinds->all) {
        if (has_cpu(kind, cpu))
            here = kind;
        if (kind->type == spec->type && !is_bare_code(spec))
            owner = kind;
    }
    if (!here)
        return true;
    if (spec->type == PERF_TYPE_HARDWARE || spec->type == PERF_TYPE_HW_CACHE) {
        if (spec->config >> PMU_TYPE_SHIFT)
            return spec->config >> PMU_TYPE_SHIFT == here->type;
        spec->config |= (uint64_t)here->type << PMU_TYPE_SHIFT;
        return true;
    }
    if (owner && owner != here && !translate(owner, here, spec))
        return false;
    if (owner || spec->type == PERF_TYPE_RAW)
        spec->type = here->type;
    return true;
}
