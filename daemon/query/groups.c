#include "query/groups.h"

#include <string.h>

#include "model/units.h"
#include "query/scope.h"
#include "query/times.h"

static guint hash_key(gconstpointer data)
{
    const struct group_key *key = data;
    uint64_t hash = ((uint64_t)key->time_s * HASH_ODD + key->part[0]) * HASH_ODD + key->part[1];

    for (enum catalog_kind kind = 0; kind < CATALOGS; kind++)
        hash = hash * HASH_ODD + (uintptr_t)key->labels[kind];
    return hash * HASH_ODD >> 32;
}

static gboolean keys_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(struct group_key)) == 0;
}

void groups_init(struct groups *groups, struct reading *reading, size_t sum_count)
{
    *groups = (struct groups){
        .reading = reading,
        .sum_count = sum_count,
        .by_key = g_hash_table_new(hash_key, keys_equal),
        .all = g_ptr_array_new_with_free_func(g_free),
    };
}

void groups_clear(struct groups *groups)
{
    g_clear_pointer(&groups->by_key, g_hash_table_unref);
    g_clear_pointer(&groups->all, g_ptr_array_unref);
}

struct group_key groups_key(const struct reading *reading, const struct series *series,
                            int64_t window_s)
{
    struct group_key key = { 0 };

    if (reading->scope->has_steps)
        key.time_s = round_down(window_s, reading->scope->plan.step_s);
    if (series) {
        key.labels[CATALOG_NODE] = series->node->label;
        key.labels[CATALOG_PROCESS] = series->process->label;
        key.labels[CATALOG_THREAD] = series->thread->label;
        key.labels[CATALOG_PATH] = series->path->label;
        key.labels[CATALOG_STATE] = series->state->label;
    }
    return key;
}

struct group *groups_find(struct groups *groups, const struct group_key *key)
{
    struct group *group = groups->latest;

    if (!group || !keys_equal(&group->key, key))
        group = g_hash_table_lookup(groups->by_key, key);
    if (!group) {
        group = g_malloc0(sizeof *group + groups->sum_count * sizeof *group->sums);
        group->key = *key;
        g_hash_table_add(groups->by_key, group);
        g_ptr_array_add(groups->all, group);
        if (groups->all->len > QUERY_MAX_SUMS)
            reading_fail(groups->reading, ERROR_INVALID,
                         "the query needs more than %d sums; narrow it with from=, to= or a "
                         "filter, or give a shorter by= or a longer step=",
                         QUERY_MAX_SUMS);
    }
    groups->latest = group;
    return group;
}

struct group *groups_find_whole(struct groups *groups, const struct group *part)
{
    struct group_key key = part->key;

    key.part[0] = key.part[1] = 0;
    return groups_find(groups, &key);
}

struct value *groups_add_row(const struct groups *groups, const struct group *group)
{
    const struct request *request = groups->reading->request;
    struct value *values = table_add_row(groups->reading->table);
    size_t taken[CATALOGS] = { 0 };

    for (size_t i = 0; i < request->by_count; i++) {
        enum catalog_kind kind = dimensions[request->by[i]].catalog;

        if (request->by[i] == DIMENSION_TIME) {
            values[i] = value_integer(group->key.time_s * NS_PER_S);
        } else if (kind != CATALOG_NONE) {
            const struct value *label = g_bytes_get_data(group->key.labels[kind], NULL);

            values[i] = label[taken[kind]++];
        }
    }
    return values + request->by_count;
}
