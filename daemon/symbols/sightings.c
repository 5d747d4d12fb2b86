#include "symbols/sightings.h"

#include <string.h>

#include "model/units.h"

/* For how long what one process mapped is taken to be what another one did. */
#define SIGHTING_NS (10 * NS_PER_S)
/* A file of root's that is this old is not being rebuilt. */
#define SETTLED_NS (60 * NS_PER_S)

struct sighting {
    uint64_t device, inode;
    char *path;
    struct binary *binary;
    int64_t time_ns, changed_ns;
};

struct sightings {
    GMutex lock;
    GHashTable *all;
};

static void sighting_free(void *data)
{
    g_autofree struct sighting *sighting = data;

    binary_unref(sighting->binary);
    g_free(sighting->path);
}

static guint sighting_hash(gconstpointer key)
{
    const struct sighting *sighting = key;

    return sighting->inode * 1000003 + sighting->device;
}

static gboolean sighting_equal(gconstpointer a, gconstpointer b)
{
    const struct sighting *x = a, *y = b;

    return x->inode == y->inode && x->device == y->device && !strcmp(x->path, y->path);
}

struct sightings *sightings_new(void)
{
    struct sightings *sightings = g_new(struct sightings, 1);

    g_mutex_init(&sightings->lock);
    sightings->all = g_hash_table_new_full(sighting_hash, sighting_equal, sighting_free, NULL);
    return sightings;
}

void sightings_free(struct sightings *sightings)
{
    g_hash_table_unref(sightings->all);
    g_mutex_clear(&sightings->lock);
    g_free(sightings);
}

void sightings_add(struct sightings *sightings, const struct mapping *mapping,
                   struct binary *binary, const struct stat *status)
{
    struct sighting *sighting = g_new(struct sighting, 1);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sightings->lock);

    *sighting = (struct sighting){
        mapping->device,
        mapping->inode,
        g_strdup(mapping->path),
        binary_ref(binary),
        g_get_real_time() * NS_PER_US,
        status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec,
    };
    g_hash_table_add(sightings->all, sighting);
}

struct binary *sightings_find(struct sightings *sightings, struct mapping *mapping,
                              bool is_last_resort)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sightings->lock);
    const struct sighting *sighting = g_hash_table_lookup(
        sightings->all, &(struct sighting){ mapping->device, mapping->inode, mapping->path });

    if (!sighting || sighting->changed_ns > mapping->seen_ns)
        return NULL;
    bool is_settled =
        !sighting->binary->share.owner && sighting->changed_ns <= sighting->time_ns - SETTLED_NS;
    int64_t slack_ns = is_settled || is_last_resort ? SIGHTING_NS : 0;

    return sighting->time_ns < mapping->seen_ns - slack_ns ? NULL : binary_ref(sighting->binary);
}

static gboolean is_old(void *sighting, void *value, void *now_ns)
{
    return ((struct sighting *)sighting)->time_ns < *(int64_t *)now_ns - 2 * SIGHTING_NS;
}

void sightings_trim(struct sightings *sightings, int64_t now_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sightings->lock);

    g_hash_table_foreach_remove(sightings->all, is_old, &now_ns);
}
