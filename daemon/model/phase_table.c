#include "model/phase_table.h"

#include <glib.h>
#include <string.h>

#define PATHS_KEPT 16384

struct key {
    struct phase_path *parent;
    const char *name;
    enum phase_origin origin;
};

struct phase_table {
    GHashTable *paths;
};

static guint key_hash(gconstpointer data)
{
    const struct key *key = data;

    return g_str_hash(key->name) + (key->parent ? key->parent->serial * 1000003 : 0);
}

static gboolean key_equal(gconstpointer a, gconstpointer b)
{
    const struct key *x = a, *y = b;

    return x->parent == y->parent && x->origin == y->origin && !strcmp(x->name, y->name);
}

struct phase_table *phase_table_new(void)
{
    struct phase_table *table = g_new(struct phase_table, 1);

    table->paths =
        g_hash_table_new_full(key_hash, key_equal, g_free, (GDestroyNotify)phase_path_unref);
    return table;
}

void phase_table_free(struct phase_table *table)
{
    g_hash_table_unref(table->paths);
    g_free(table);
}

struct phase_path *phase_table_child(struct phase_table *table, struct phase_path *parent,
                                     const char *name, enum phase_origin origin)
{
    struct phase_path *path =
        g_hash_table_lookup(table->paths, &(struct key){ parent, name, origin });

    if (!path) {
        struct key *key = g_new(struct key, 1);

        path = phase_path_new(parent, name, origin);
        *key = (struct key){ parent, path->name, origin };
        g_hash_table_insert(table->paths, key, path);
    }
    return path;
}

/* NOLINTNEXTLINE(misc-no-recursion): an agent's paths have a limited depth. */
struct phase_path *phase_table_nest(struct phase_table *table, struct phase_path *outer,
                                    struct phase_path *inner)
{
    if (!outer || !inner)
        return outer ? outer : inner;
    return phase_table_child(table, phase_table_nest(table, outer, inner->parent), inner->name,
                             inner->origin);
}

bool phase_table_trim(struct phase_table *table)
{
    bool is_large = g_hash_table_size(table->paths) > PATHS_KEPT;

    if (is_large)
        g_hash_table_remove_all(table->paths);
    return is_large;
}
