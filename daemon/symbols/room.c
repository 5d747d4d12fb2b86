#include "symbols/room.h"

#include <glib.h>

struct room {
    int references;
    size_t size_bytes, taken_bytes;
    GHashTable *by_owner; /* bytes taken */
    GMutex lock;
};

struct room *room_new(size_t size_bytes)
{
    struct room *room = g_new(struct room, 1);

    *room = (struct room){ 1, size_bytes, .by_owner = g_hash_table_new(NULL, NULL) };
    g_mutex_init(&room->lock);
    return room;
}

void room_unref(struct room *room)
{
    if (!g_atomic_int_dec_and_test(&room->references))
        return;
    g_hash_table_unref(room->by_owner);
    g_mutex_clear(&room->lock);
    g_free(room);
}

void share_open(struct share *share, struct room *room, uint32_t owner)
{
    g_atomic_int_inc(&room->references);
    *share = (struct share){ room, owner };
}

void share_close(struct share *share)
{
    share_give_back(share, share->size_bytes);
    room_unref(share->room);
}

size_t share_size_bytes(const struct share *share)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&share->room->lock);

    return share->size_bytes;
}

static bool change(struct share *share, gssize more_bytes, size_t limit_bytes)
{
    struct room *room = share->room;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&room->lock);
    void *owner = GUINT_TO_POINTER(share->owner);
    size_t owner_bytes = GPOINTER_TO_SIZE(g_hash_table_lookup(room->by_owner, owner)) + more_bytes;

    if (room->taken_bytes + more_bytes > limit_bytes || owner_bytes > limit_bytes / 2)
        return false;
    room->taken_bytes += more_bytes;
    share->size_bytes += more_bytes;
    if (owner_bytes)
        g_hash_table_insert(room->by_owner, owner, GSIZE_TO_POINTER(owner_bytes));
    else
        g_hash_table_remove(room->by_owner, owner);
    return true;
}

bool share_take(struct share *share, size_t size_bytes)
{
    return size_bytes <= share->room->size_bytes &&
           change(share, size_bytes, share->room->size_bytes);
}

bool share_take_spare(struct share *share, size_t size_bytes)
{
    return size_bytes <= share->room->size_bytes &&
           change(share, size_bytes, share->room->size_bytes / 2);
}

void share_give_back(struct share *share, size_t size_bytes)
{
    change(share, -(gssize)size_bytes, SIZE_MAX);
}
