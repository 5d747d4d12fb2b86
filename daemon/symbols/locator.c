#include "symbols/locator.h"

/* The cache starts again at this size. */
#define CACHED_MAX 50000
#define SLOT_BYTES 48

struct locator {
    struct image *image;
    struct share *share;
    size_t owed_bytes; /* allocated, and not yet taken from the share */
    GHashTable *locations;
    const struct location *unknown;
    GHashTable *cache; /* by position and exactness */
    const struct debug_info *cached_with;
    unsigned most_cached;
};

/* Addresses that have a line, or are in an inlined function, are not told apart. */
static int64_t telling_offset(const struct location *location)
{
    return location->line || location->inlined_in ? 0 : location->offset_bytes;
}

static guint location_hash(gconstpointer key)
{
    const struct location *location = key;

    return location->function_offset_bytes + 31 * telling_offset(location) + 8191 * location->line +
           (uintptr_t)location->function + 1000003 * ((uintptr_t)location->inlined_in / 16);
}

static gboolean location_equal(gconstpointer a, gconstpointer b)
{
    const struct location *x = a, *y = b;

    return x->function == y->function && x->function_offset_bytes == y->function_offset_bytes &&
           x->source == y->source && x->line == y->line && x->inlined_in == y->inlined_in &&
           telling_offset(x) == telling_offset(y);
}

static const struct location *intern(struct locator *locator, struct location wanted)
{
    struct location *location = g_hash_table_lookup(locator->locations, &wanted);

    if (location)
        return location;
    wanted.build_id = image_build_id(locator->image);
    wanted.owner = locator->share->owner;
    location = location_new(wanted);
    g_hash_table_add(locator->locations, location);
    locator->owed_bytes += sizeof *location + SLOT_BYTES;
    return location;
}

struct locator *locator_new(struct image *image, struct share *share)
{
    struct locator *locator = g_new(struct locator, 1);

    *locator = (struct locator){
        image,
        share,
        .locations = g_hash_table_new_full(location_hash, location_equal, g_free, NULL),
        .cache = g_hash_table_new(NULL, NULL),
    };
    locator->unknown =
        intern(locator, (struct location){ .function_offset_bytes = -1, .offset_bytes = -1 });
    return locator;
}

void locator_free(struct locator *locator)
{
    if (!locator)
        return;
    g_hash_table_unref(locator->cache);
    g_hash_table_unref(locator->locations);
    g_free(locator);
}

static const struct location *make(struct locator *locator, struct debug_info *info,
                                   uint64_t position, bool is_exact)
{
    struct debug_place places[DEBUG_INFO_PLACES_MAX];
    unsigned count =
        info ? debug_info_find(info, image_address_of(locator->image, position), places) : 0;
    size_t before_bytes = image_size_bytes(locator->image);
    struct image_symbol symbol;

    if (!image_find(locator->image, position, &symbol))
        symbol = (struct image_symbol){ image_entry_at(locator->image, position) };
    locator->owed_bytes += image_size_bytes(locator->image) - before_bytes;

    struct location wanted = {
        .function = symbol.name,
        .function_offset_bytes = symbol.offset_bytes,
        .offset_bytes = is_exact || count ? position : symbol.offset_bytes,
    };

    while (count--) {
        wanted.source = places[count].source;
        wanted.line = places[count].line;
        if (!count)
            break;
        wanted.inlined_in = intern(locator, wanted);
        wanted.function = places[count - 1].function;
        wanted.function_offset_bytes = -1;
    }
    return intern(locator, wanted);
}

const struct location *locator_find(struct locator *locator, struct debug_info *info,
                                    uint64_t position, bool is_exact)
{
    void *key = GSIZE_TO_POINTER(position << 1 | is_exact);

    if (info != locator->cached_with || g_hash_table_size(locator->cache) == CACHED_MAX)
        g_hash_table_remove_all(locator->cache);
    locator->cached_with = info;
    const struct location *location = g_hash_table_lookup(locator->cache, key);

    if (location)
        return location;
    bool has_spare = share_take_spare(locator->share, locator->owed_bytes);

    if (!has_spare && !share_take(locator->share, locator->owed_bytes))
        return locator->unknown;
    locator->owed_bytes = 0;
    location = make(locator, has_spare ? info : NULL, position, has_spare && is_exact);
    if (!has_spare)
        return location;
    g_hash_table_insert(locator->cache, key, (void *)location);
    if (g_hash_table_size(locator->cache) > locator->most_cached) {
        locator->most_cached++;
        locator->owed_bytes += SLOT_BYTES;
    }
    return location;
}
