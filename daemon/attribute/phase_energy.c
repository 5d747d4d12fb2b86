#include "attribute/phase_energy.h"

#include "model/each.h"
#include "model/hash.h"

/* A sample goes to the closest of these that has totals, and they share it by their time. A worker
 * that only inherits a phase has no total of its own. */
enum {
    SAME_SITE,
    SAME_THREAD,
    SAME_PROCESS,
    CLOSENESSES
};

struct pool {
    double wall_ns;
    struct phase_energy energy;
};

struct pools {
    GHashTable *places;
    GArray *all;
};

/* Threads have their own copies of a path, and samples' paths have inferred phases as well. */
/* NOLINTNEXTLINE(misc-no-recursion): paths have a limited depth. */
static uint64_t path_hash(const struct phase_path *path)
{
    if (!path)
        return 0;
    return path->origin == PHASE_INFERRED ? path_hash(path->parent)
                                          : hash_text(path_hash(path->parent), path->name);
}

static void *key_of(int closeness, uint64_t path, int64_t process, uint32_t tid, uint64_t site)
{
    uint64_t key =
        hash_mix(path + closeness, thread_key(process, closeness < SAME_PROCESS ? tid : 0));

    return GSIZE_TO_POINTER(closeness == SAME_SITE ? hash_mix(key, site) : key);
}

/* Pool 0 is none. */
static guint find_pool(const struct pools *pools, void *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(pools->places, key));
}

static struct pool *pool_at(const struct pools *pools, guint place)
{
    return &g_array_index(pools->all, struct pool, place);
}

static guint join_pool(struct pools *pools, void *key, const struct phase_total *total)
{
    guint place = find_pool(pools, key);

    if (!place) {
        place = pools->all->len;
        g_array_set_size(pools->all, place + 1);
        g_hash_table_insert(pools->places, key, GUINT_TO_POINTER(place));
    }
    pool_at(pools, place)->wall_ns += total->wall_ns + 1.0;
    return place;
}

/* Returns the path's hash. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static uint64_t add_sample(struct pools *pools, const struct code_row *row,
                           const struct phase_path *path)
{
    const struct usage_row *usage = &row->usage;
    uint64_t hash = path ? add_sample(pools, row, path->parent) : 0;
    guint place = 0;

    if (!path || path->origin == PHASE_INFERRED)
        return hash;
    hash = hash_text(hash, path->name);
    for (int closeness = row->site ? SAME_SITE : SAME_THREAD; !place && closeness < CLOSENESSES;
         closeness++)
        place = find_pool(
            pools, key_of(closeness, hash, usage->series.process, usage->series.tid, row->site));
    phase_energy_sum(&pool_at(pools, place)->energy,
                     &(struct phase_energy){ usage->energy_uj, usage->error_uj, usage->samples });
    return hash;
}

static void take_share(struct phase_row *row, struct pool *pool)
{
    double wall_ns = row->total.wall_ns + 1.0;
    double share = wall_ns + 0.5 < pool->wall_ns ? wall_ns / pool->wall_ns : 1;
    struct phase_energy part = { share * pool->energy.energy_uj, share * pool->energy.error_uj,
                                 share * pool->energy.samples };

    phase_energy_sum(&row->energy, &part);
    phase_energy_sum(&pool->energy,
                     &(struct phase_energy){ -part.energy_uj, -part.error_uj, -part.samples });
    pool->wall_ns -= wall_ns;
}

void phase_energy_add(struct window *window)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) all = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct pool)), 1);
    g_autofree guint *joined = g_new0(guint, (size_t)window->phases->len * CLOSENESSES);
    struct pools pools = { places, all };
    guint *place = joined;

    EACH (struct phase_row, row, window->phases) {
        const struct phase_total *total = &row->total;
        uint64_t path = path_hash(total->path);

        for (int closeness = 0; closeness < CLOSENESSES; closeness++, place++) {
            if (closeness != SAME_SITE || total->site)
                *place = join_pool(
                    &pools, key_of(closeness, path, row->process, total->tid, total->site), total);
        }
    }
    EACH (struct code_row, row, window->code) {
        if (window->phases->len && row->usage.event == EVENT_CPU_CLOCK)
            add_sample(&pools, row, row->usage.series.path);
    }
    place = joined;
    EACH (struct phase_row, row, window->phases) {
        for (int closeness = 0; closeness < CLOSENESSES; closeness++, place++) {
            if (*place)
                take_share(row, pool_at(&pools, *place));
        }
    }
}
