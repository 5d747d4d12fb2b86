#include "attribute/phase_energy.h"

#include "model/each.h"
#include "model/hash.h"

/* A sample goes to the closest of these that has totals, and they share it by their time. A worker
 * that only inherits a phase has no total of its own. */
enum closeness {
    SAME_SITE,
    SAME_THREAD,
    SAME_PROCESS,
    CLOSENESSES
};

/* One of a sample's phases. */
struct claim {
    const struct code_row *row;
    const struct phase_path *path;
};

struct pool {
    double wall_ns;
    struct phase_energy energy;
};

/* NULL where there is none. */
static void *key_of(enum closeness closeness, const struct phase_path *path, int64_t process,
                    uint32_t tid, uint64_t site)
{
    if (!path || (closeness == SAME_SITE && !site))
        return NULL;
    uint64_t key =
        hash_mix(path->reported_hash, thread_key(process, closeness == SAME_PROCESS ? 0 : tid));

    return GSIZE_TO_POINTER((closeness == SAME_SITE ? hash_mix(key, site) : key) | 1);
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

/* Leaves the claims that have no total this close. */
static void settle_claims(GArray *totals, GArray *claims, enum closeness closeness)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
    g_autofree struct pool *pools = g_new0(struct pool, totals->len);
    g_autofree struct pool **joined = g_new0(struct pool *, totals->len);
    struct phase_row *rows = (void *)totals->data;
    guint left = 0;

    for (guint i = 0; i < totals->len; i++) {
        const struct phase_total *total = &rows[i].total;
        void *key = key_of(closeness, total->path, rows[i].process, total->tid, total->site);

        if (!key)
            continue;
        joined[i] = g_hash_table_lookup(by_key, key) ?: &pools[i];
        if (joined[i] == &pools[i])
            g_hash_table_insert(by_key, key, joined[i]);
        joined[i]->wall_ns += total->wall_ns + 1.0;
    }
    if (!g_hash_table_size(by_key))
        return;
    EACH (struct claim, claim, claims) {
        const struct usage_row *usage = &claim->row->usage;
        struct pool *pool =
            g_hash_table_lookup(by_key, key_of(closeness, claim->path, usage->series.process,
                                               usage->series.tid, claim->row->site));

        if (pool)
            phase_energy_sum(
                &pool->energy,
                &(struct phase_energy){ usage->energy_uj, usage->error_uj, usage->samples });
        else
            g_array_index(claims, struct claim, left++) = *claim;
    }
    g_array_set_size(claims, left);
    for (guint i = 0; i < totals->len; i++) {
        if (joined[i])
            take_share(&rows[i], joined[i]);
    }
}

void phase_energy_add(struct window *window)
{
    if (!window->phases->len)
        return;
    g_autoptr(GArray) claims =
        g_array_sized_new(FALSE, FALSE, sizeof(struct claim), window->code->len);

    EACH (struct code_row, row, window->code) {
        const struct phase_path *path = row->usage.series.path;

        for (; path && row->usage.event == EVENT_CPU_CLOCK; path = path->parent) {
            if (path->origin != PHASE_INFERRED)
                g_array_append_val(claims, ((struct claim){ row, path }));
        }
    }
    for (enum closeness closeness = 0; closeness < CLOSENESSES && claims->len; closeness++)
        settle_claims(window->phases, claims, closeness);
}
