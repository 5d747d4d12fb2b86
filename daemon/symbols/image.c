/* Looks functions up, and makes a name readable the first time that it is asked for. */
#include "symbols/loaded.h"

#include <string.h>

#include "symbols/demangle.h"
#include "symbols/spans.h"

/* A hash table's slot and an allocation's header. */
#define READABLE_OVERHEAD_BYTES 48

struct image {
    struct table table;
    char *build_id;
    uint64_t first, last; /* between these, a function is known by its distance from the first */
    GHashTable *readable; /* names, by struct table_function * */
    struct elf_code code;
    GArray *entries;
    size_t readable_bytes;
};

static struct image *image_of(struct table table, const char *build_id, GArray *entries)
{
    struct image *image = g_new(struct image, 1);

    *image = (struct image){ table,
                             g_strdup(build_id),
                             0,
                             UINT64_MAX,
                             g_hash_table_new_full(NULL, NULL, NULL, g_free),
                             .entries = entries };
    return image;
}

struct image *image_new(GArray *candidates, const char *build_id, const struct elf_code *code,
                        GArray *entries)
{
    struct table table;

    table_build(&table, candidates);
    struct image *image = image_of(table, build_id, entries);

    image->code = *code;
    return image;
}

struct image *image_new_kernel(const struct kernel_names *names)
{
    struct image *image = image_of(names->table, "", spans_new());

    image->first = names->first;
    image->last = names->last;
    return image;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    table_clear(&image->table);
    g_free(image->build_id);
    g_hash_table_unref(image->readable);
    g_array_unref(image->entries);
    g_free(image);
}

const char *image_build_id(const struct image *image)
{
    return image->build_id;
}

size_t image_size_bytes(const struct image *image)
{
    return sizeof(*image) + image->table.count * sizeof(struct table_function) +
           image->table.names_bytes + image->readable_bytes +
           image->entries->len * sizeof(struct span);
}

/* FNV-1a, moved to where no distance within the kernel reaches. */
static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return hash >> 2 | UINT64_C(1) << 62;
}

gboolean image_find(struct image *image, uint64_t position, struct image_symbol *symbol)
{
    const struct table_function *function = table_find(&image->table, position);

    if (!function)
        return false;
    char *name = g_hash_table_lookup(image->readable, function);

    if (!name) {
        name = demangle_name(image->table.names + function->name_offset);
        g_hash_table_insert(image->readable, (void *)function, name);
        image->readable_bytes += strlen(name) + READABLE_OVERHEAD_BYTES;
    }
    bool is_module = function->start < image->first || function->start > image->last;

    symbol->offset_bytes = is_module ? hash_name(name) : function->start - image->first;
    symbol->name = name;
    return true;
}

uint64_t image_entry_at(const struct image *image, uint64_t position)
{
    uint64_t address = image_address_of(image, position);
    const struct span *entry = spans_find(image->entries, address);

    return entry && address - entry->start <= position ? position - (address - entry->start)
                                                       : UINT64_MAX;
}

uint64_t image_address_of(const struct image *image, uint64_t position)
{
    return elf_code_address(&image->code, position);
}

const char *image_symbol_at(const struct image *image, uint64_t position, uint64_t *start)
{
    const struct table_function *function = table_find(&image->table, position);

    if (!function)
        return NULL;
    *start = function->start;
    return image->table.names + function->name_offset;
}
