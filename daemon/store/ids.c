#include "store/ids.h"

#include <string.h>

#include "model/units.h"
#include "store/packing.h"

/* The cache starts again at this size, which is how it lets go of processes that have ended. */
#define CACHED_MAX 200000

enum kind {
    KIND_EVENT,
    KIND_DOMAIN,
    KIND_PATH,
    KIND_SERIES,
    KIND_MODULE,
    KIND_FUNCTION,
    KIND_SOURCE_FILE,
    KIND_LOCATION,
    KIND_WHOLE_FUNCTION,
    KIND_SITE
};

struct entry {
    uint64_t key[4]; /* a kind, and what tells its rows apart */
    int64_t id;
    int64_t function; /* a location's */
    bool is_new;      /* never in the cache */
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
        *entry = *found;
    return found;
}

static int64_t find_or_add(struct ids *ids, struct entry *entry, const char *find, const char *add,
                           const struct value *values)
{
    int64_t id = statements_run(ids->statements, find, values);
    bool is_new = id < 0;

    if (is_new) {
        statements_run(ids->statements, add, values);
        id = sqlite3_last_insert_rowid(ids->statements->db);
    }
    if (g_hash_table_size(ids->cache) >= CACHED_MAX)
        ids_forget(ids);
    if (entry) {
        struct entry *copy = g_new(struct entry, 1);

        entry->id = id;
        *copy = *entry;
        entry->is_new = is_new;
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
                             VALUES(integer(node), text(row->domain), integer(row->in_total),
                                    integer(row->resolution_uj)));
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
    static const struct location unknown = { .build_id = "",
                                             .function_offset_bytes = -1,
                                             .offset_bytes = -1 };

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

/* A location's strings last as long as the mapping, so its serial makes their addresses keys. */
static int64_t function_id(struct ids *ids, const struct frame *frame)
{
    const struct location *location = location_of(frame);
    struct entry entry = { { KIND_FUNCTION, frame->mapping->serial * 2 + !frame->location,
                             (uintptr_t)location->function, location->function_offset_bytes } };

    if (recall(ids, &entry))
        return entry.id;
    return find_or_add(ids, &entry, "find_function", "add_function",
                       VALUES(integer(module_id(ids, frame)),
                              integer(location->function_offset_bytes), text(location->function)));
}

static int64_t source_file_id(struct ids *ids, const struct frame *frame)
{
    const char *path = location_of(frame)->source;
    struct entry entry = { { KIND_SOURCE_FILE, frame->mapping->serial, (uintptr_t)path } };

    if (!path || recall(ids, &entry))
        return entry.id;
    return find_or_add(ids, &entry, "find_source_file", "add_source_file", VALUES(text(path)));
}

/* Outside a file an offset is an address, which would show how the kernel or a process is laid
 * out. A leaf of an unread file has none, since its row sums all the addresses there. */
static int64_t offset_to_store(const struct frame *frame, bool is_leaf)
{
    if (frame->mapping->path[0] != '/')
        return -1;
    if (frame->location)
        return frame->location->offset_bytes;
    return is_leaf || mapping_is_named_memory(frame->mapping) ? -1
                                                              : (int64_t)frame_offset_bytes(frame);
}

struct location_ids ids_location(struct ids *ids, const struct frame *frame, bool is_leaf)
{
    if (!frame->mapping)
        return (struct location_ids){ 0 };
    const struct location *location = location_of(frame);
    int64_t offset_bytes = offset_to_store(frame, is_leaf);
    struct entry entry = { { KIND_LOCATION, module_id(ids, frame), location->serial,
                             offset_bytes } };

    if (!recall(ids, &entry)) {
        entry.function = function_id(ids, frame);
        find_or_add(ids, &entry, "find_location", "add_location",
                    VALUES(integer(entry.function), integer(offset_bytes),
                           integer(source_file_id(ids, frame)), integer(location->line),
                           integer(location->inlined_in != NULL)));
    }
    return (struct location_ids){ entry.id, entry.function, entry.is_new };
}

int64_t ids_site(struct ids *ids, const struct site *site, int64_t time_s)
{
    if (!site)
        return 0;
    int64_t hour_s = round_down(time_s, TREE_SPAN_S);
    struct entry entry = { { KIND_SITE, site->token, site->is_located, hour_s } };

    if (recall(ids, &entry))
        return entry.id;
    struct value location = integer(ids_location(ids, &site->frame, false).location);
    const struct value *values =
        VALUES(integer(site->is_located ? 0 : site->token), location, integer(hour_s));

    find_or_add(ids, &entry, site->is_located ? "find_site" : "find_awaited_site", "add_site",
                values);
    if (!entry.is_new)
        statements_run(ids->statements, "site_seen", VALUES(integer(entry.id), integer(hour_s)));
    return entry.id;
}

struct location_ids ids_whole_function(struct ids *ids, const struct frame *frame)
{
    if (!frame->mapping)
        return (struct location_ids){ 0 };
    int64_t function = function_id(ids, frame);
    struct entry entry = { { KIND_WHOLE_FUNCTION, function } };

    if (!recall(ids, &entry))
        find_or_add(ids, &entry, "find_location", "add_location",
                    VALUES(integer(function), integer(-1), integer(0), integer(0), integer(0)));
    return (struct location_ids){ entry.id, function, entry.is_new };
}
