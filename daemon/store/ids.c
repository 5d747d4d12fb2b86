#include "store/ids.h"

#include <string.h>

/* The cache starts again at this size, which is how it lets go of processes that have ended. */
#define CACHED_MAX 200000

enum kind {
    KIND_EVENT,
    KIND_DOMAIN,
    KIND_PATH,
    KIND_SERIES,
    KIND_MODULE,
    KIND_FUNCTION
};

struct entry {
    uint64_t key[4]; /* a kind, and what tells its rows apart */
    int64_t id;
};

struct ids {
    struct statements *statements;
    GHashTable *cache;
};

static guint entry_hash(gconstpointer entry)
{
    const uint64_t *key = entry;
    uint64_t mixed = ((key[0] * 1000003 + key[1]) * 1000003 + key[2]) * 1000003 + key[3];

    return mixed ^ mixed >> 32;
}

static gboolean entry_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, offsetof(struct entry, id)) == 0;
}

struct ids *ids_new(struct statements *statements)
{
    struct ids *ids = g_new(struct ids, 1);

    *ids = (struct ids){ statements, g_hash_table_new_full(entry_hash, entry_equal, g_free, NULL) };
    return ids;
}

void ids_free(struct ids *ids)
{
    g_hash_table_unref(ids->cache);
    g_free(ids);
}

void ids_forget(struct ids *ids)
{
    g_hash_table_remove_all(ids->cache);
}

static bool recall(struct ids *ids, struct entry *entry)
{
    const struct entry *found = g_hash_table_lookup(ids->cache, entry);

    if (found)
        entry->id = found->id;
    return found;
}

static int64_t find_or_add(struct ids *ids, struct entry *entry, const char *find, const char *add,
                           const struct value *values)
{
    int64_t id = statements_run(ids->statements, find, values);

    if (id < 0) {
        statements_run(ids->statements, add, values);
        id = sqlite3_last_insert_rowid(ids->statements->db);
    }
    if (g_hash_table_size(ids->cache) >= CACHED_MAX)
        ids_forget(ids);
    if (entry) {
        struct entry *copy = g_new(struct entry, 1);

        *copy = *entry;
        copy->id = id;
        g_hash_table_add(ids->cache, copy);
    }
    return id;
}

int64_t ids_node(struct ids *ids, const char *name)
{
    return find_or_add(ids, NULL, "find_node", "add_node", VALUES(text(name)));
}

int64_t ids_event(struct ids *ids, const char *name)
{
    struct entry entry = { { KIND_EVENT, (uintptr_t)name } };

    return recall(ids, &entry)
               ? entry.id
               : find_or_add(ids, &entry, "find_event", "add_event", VALUES(text(name)));
}

int64_t ids_domain(struct ids *ids, int64_t node, const struct energy_row *row)
{
    struct entry entry = { { KIND_DOMAIN, (uintptr_t)row->domain, node } };

    return recall(ids, &entry)
               ? entry.id
               : find_or_add(ids, &entry, "find_domain", "add_domain",
                             VALUES(integer(node), text(row->domain), integer(row->in_total)));
}

/* The agent's limit on depth bounds the recursion. */
static int64_t path_id(struct ids *ids, const struct phase_path *path)
{
    static const char *const origins[] = {
        [PHASE_USER] = "user", [PHASE_RUNTIME] = "runtime", [PHASE_INFERRED] = "inferred"
    };

    if (!path)
        return 0;
    struct entry entry = { { KIND_PATH, path->serial } };

    if (recall(ids, &entry))
        return entry.id;
    return find_or_add(
        ids, &entry, "find_path", "add_path",
        VALUES(integer(path_id(ids, path->parent)), text(path->name), text(origins[path->origin])));
}

int64_t ids_series(struct ids *ids, const struct series_key *key)
{
    struct entry entry = { { KIND_SERIES, key->process, (uint64_t)key->tid * STATES + key->state,
                             key->path ? key->path->serial : 0 } };

    if (recall(ids, &entry))
        return entry.id;
    return find_or_add(ids, &entry, "find_series", "add_series",
                       VALUES(integer(key->process), integer(key->tid),
                              integer(path_id(ids, key->path)), text(state_names[key->state])));
}

static const struct location *location_of(const struct frame *frame)
{
    static const struct location unknown = { .build_id = "", .function_offset_bytes = -1 };

    return frame->location ? frame->location : &unknown;
}

static int64_t module_id(struct ids *ids, const struct frame *frame)
{
    const struct location *location = location_of(frame);
    struct entry entry = { { KIND_MODULE, frame->mapping->serial, !frame->location } };
    const char *path = *frame->mapping->path ? frame->mapping->path : "[anonymous]";
    const char *slash = strrchr(path, '/');

    if (recall(ids, &entry))
        return entry.id;
    return find_or_add(ids, &entry, "find_module", "add_module",
                       VALUES(text(path), text(slash ? slash + 1 : path), text(location->build_id),
                              integer(location->owner)));
}

int64_t ids_function(struct ids *ids, const struct frame *frame)
{
    if (!frame->mapping)
        return 0;
    const struct location *location = location_of(frame);
    int64_t module = module_id(ids, frame);
    struct entry entry = { { KIND_FUNCTION, module, location->serial } };

    if (recall(ids, &entry))
        return entry.id;
    return find_or_add(ids, &entry, "find_function", "add_function",
                       VALUES(integer(module), integer(location->function_offset_bytes),
                              text(location->function)));
}
