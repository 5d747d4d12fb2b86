#include "symbols/shelf.h"

#define UNUSED_KEPT_NS (300 * NS_PER_S)
#define UNUSED_KEPT_BYTES ((size_t)48 << 20)

struct shelf {
    struct room *room;
    GMutex lock; /* never held across a wait */
    GHashTable *by_identity;
};

struct shelf *shelf_new(struct room *room)
{
    struct shelf *shelf = g_new(struct shelf, 1);

    shelf->room = room;
    g_mutex_init(&shelf->lock);
    shelf->by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, binary_unref);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    g_hash_table_unref(shelf->by_identity);
    g_mutex_clear(&shelf->lock);
    g_free(shelf);
}

struct binary *shelf_claim(struct shelf *shelf, const char *identity, uint32_t owner, bool *is_new)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shelf->lock);
    struct binary *binary = g_hash_table_lookup(shelf->by_identity, identity);

    if (is_new)
        *is_new = !binary;
    else if (!binary)
        return NULL;
    if (!binary) {
        binary = binary_new(shelf->room, owner);
        g_hash_table_insert(shelf->by_identity, g_strdup(identity), binary);
    }
    binary->used_ns = g_get_real_time() * NS_PER_US;
    return binary_ref(binary);
}

void shelf_trim(struct shelf *shelf, int64_t now_ns)
{
    /* Freed after the lock is released, since the collector's thread takes it too. */
    g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func(binary_unref);
    size_t unused_bytes = 0;
    struct binary *binary;
    GHashTableIter all;

    g_mutex_lock(&shelf->lock);
    g_hash_table_iter_init(&all, shelf->by_identity);
    while (g_hash_table_iter_next(&all, NULL, (void **)&binary)) {
        size_t size_bytes = share_size_bytes(&binary->share);

        if (g_atomic_int_get(&binary->references) > 1) {
            binary->used_ns = now_ns;
        } else if (binary->is_transient || binary->used_ns < now_ns - UNUSED_KEPT_NS ||
                   unused_bytes + size_bytes > UNUSED_KEPT_BYTES) {
            g_ptr_array_add(dropped, binary_ref(binary));
            g_hash_table_iter_remove(&all);
        } else {
            unused_bytes += size_bytes;
        }
    }
    g_mutex_unlock(&shelf->lock);
}
