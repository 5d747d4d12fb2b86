#include "collect/domains.h"

#include <stdlib.h>
#include <string.h>

#include "collect/topology.h"
#include "model/each.h"

#define NAME_PATTERN                                                                               \
    "\\A(node|module|package|gpu)(?:-([0-9]{1,6}))?(?:-die-([0-9]{1,6}))?(?:/(.+))?\\z"
#define CHIP_MAX_W 5000
#define NODE_MAX_W 50000

/* The wider come first. */
enum level {
    LEVEL_NODE,
    LEVEL_MODULE,
    LEVEL_PACKAGE,
    LEVEL_GPU,
    LEVEL_UNKNOWN
};

struct extent {
    enum level level;
    int number, die; /* or TOPOLOGY_ANY */
    const char *part;
};

static int group_number(const GMatchInfo *match, int group)
{
    g_autofree char *digits = g_match_info_fetch(match, group);

    return digits && *digits ? (int)strtol(digits, NULL, 10) : TOPOLOGY_ANY;
}

static struct extent extent_of(const char *name)
{
    static const char *const words[] = { "node", "module", "package", "gpu" };
    static GRegex *regex;
    g_autoptr(GMatchInfo) match = NULL;
    struct extent extent = { LEVEL_NODE };
    const char *slash = strchr(name, '/');

    if (g_once_init_enter(&regex))
        g_once_init_leave(&regex, g_regex_new(NAME_PATTERN, G_REGEX_RAW, 0, NULL));
    if (!g_regex_match(regex, name, 0, &match))
        return (struct extent){ LEVEL_UNKNOWN, TOPOLOGY_ANY, TOPOLOGY_ANY, "" };
    while (extent.level < LEVEL_GPU && !g_str_has_prefix(name, words[extent.level]))
        extent.level++;
    extent.number = group_number(match, 2);
    extent.die = group_number(match, 3);
    extent.part = slash ? slash + 1 : "";
    return extent;
}

static bool is_dram(struct extent extent)
{
    return extent.level == LEVEL_PACKAGE && g_str_equal(extent.part, "dram");
}

static bool contains(struct extent outer, struct extent inner)
{
    if (inner.level == LEVEL_UNKNOWN)
        return false;
    if (outer.level == LEVEL_NODE && !*outer.part)
        return inner.level != LEVEL_NODE || *inner.part;
    if (outer.level == LEVEL_NODE)
        return inner.level == LEVEL_PACKAGE &&
               g_str_equal(outer.part, is_dram(inner) ? "memory" : "cpu");
    if (*outer.part || outer.number != inner.number)
        return false;
    if (outer.level == LEVEL_MODULE)
        return inner.level > LEVEL_MODULE;
    return outer.level == inner.level && *inner.part && !is_dram(inner) &&
           (outer.die == inner.die || outer.die == TOPOLOGY_ANY);
}

/* A GPU's number need not be its module's. */
static bool overlap(struct extent a, struct extent b)
{
    return contains(a, b) || contains(b, a) ||
           (MIN(a.level, b.level) == LEVEL_MODULE && MAX(a.level, b.level) == LEVEL_GPU);
}

const struct meter *domains_find_twin(const GPtrArray *meters, const char *name)
{
    struct extent new = extent_of(name);

    EACH_POINTER (struct meter, meter, meters) {
        if (g_str_equal(meter->domain.name, name))
            return meter;
    }
    /* One interface may give a package whole, and another by its dies. */
    EACH_POINTER (struct meter, meter, meters) {
        struct extent old = extent_of(meter->domain.name);

        if (new.level == LEVEL_PACKAGE && old.level == LEVEL_PACKAGE &&new.number == old.number &&
            (new.die == TOPOLOGY_ANY) != (old.die == TOPOLOGY_ANY) &&
            g_str_equal(new.part, old.part))
            return meter;
    }
    return NULL;
}

static const struct domain *find_smallest_around(const GPtrArray *meters, struct extent extent)
{
    const struct domain *smallest = NULL;

    EACH_POINTER (struct meter, meter, meters) {
        struct extent other = extent_of(meter->domain.name);

        if (contains(other, extent) && (!smallest || contains(extent_of(smallest->name), other)))
            smallest = &meter->domain;
    }
    return smallest;
}

/* Modules have as many GPUs each, in order. */
static int module_of_gpu(const GPtrArray *meters, int gpu)
{
    int counts[LEVEL_UNKNOWN + 1] = { 0 };

    EACH_POINTER (struct meter, meter, meters) {
        struct extent extent = extent_of(meter->domain.name);

        counts[extent.level] = MAX(counts[extent.level], extent.number + 1);
    }
    return gpu / MAX(counts[LEVEL_GPU] / MAX(counts[LEVEL_MODULE], 1), 1);
}

static bool may_join_total(const GPtrArray *meters, struct extent extent)
{
    EACH_POINTER (struct meter, meter, meters) {
        if (meter->domain.in_total && overlap(extent_of(meter->domain.name), extent))
            return false;
    }
    return !*extent.part || is_dram(extent);
}

void domains_relate(GPtrArray *meters, guint first, const struct meter_site *site)
{
    g_autoptr(GArray) topology = topology_read(site);

    for (enum level level = LEVEL_NODE; level < LEVEL_UNKNOWN; level++) {
        for (guint i = first; i < meters->len; i++) {
            struct domain *domain = &((struct meter *)meters->pdata[i])->domain;
            struct extent extent = extent_of(domain->name);

            if (extent.level != level)
                continue;
            domain->in_total = may_join_total(meters, extent);
            if (level == LEVEL_GPU) {
                domain->gpu = extent.number;
                extent.number = module_of_gpu(meters, extent.number);
            } else if (level != LEVEL_NODE) {
                domain->cpus = topology_cpus(topology, extent.number, extent.die);
            }
            domain->inside = find_smallest_around(meters, extent);
        }
    }
}

double domains_max_w(const struct domain *domain)
{
    enum level level = extent_of(domain->name).level;

    return level == LEVEL_NODE || level == LEVEL_UNKNOWN ? NODE_MAX_W : CHIP_MAX_W;
}

bool domains_may_rest(const struct domain *domain)
{
    return g_str_has_suffix(domain->name, "/uncore");
}
