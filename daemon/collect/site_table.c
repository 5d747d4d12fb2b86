#include "collect/site_table.h"

#include "model/each.h"

/* Of the files that were unloaded and had another put in their place, the latest are remembered. */
#define REPLACED_MAX 64

struct replaced {
    struct mapping *mapping; /* a reference */
    uint64_t start, end, until_ns;
};

struct site_table {
    uint32_t pid;
    struct address_space *const *space;
    const struct code_sink *code;
    GHashTable *sites;   /* the latest at each address */
    GPtrArray *unmapped; /* some of those */
    GArray *replaced;    /* oldest first */
};

static void replaced_clear(void *replaced)
{
    mapping_unref(((struct replaced *)replaced)->mapping);
}

struct site_table *site_table_new(uint32_t pid, struct address_space *const *space,
                                  const struct code_sink *code)
{
    struct site_table *table = g_new(struct site_table, 1);

    *table = (struct site_table){
        pid,
        space,
        code,
        g_hash_table_new_full(NULL, NULL, NULL, site_unref),
        g_ptr_array_new_with_free_func(site_unref),
        g_array_new(FALSE, FALSE, sizeof(struct replaced)),
    };
    g_array_set_clear_func(table->replaced, replaced_clear);
    return table;
}

void site_table_free(struct site_table *table)
{
    g_hash_table_unref(table->sites);
    g_ptr_array_unref(table->unmapped);
    g_array_unref(table->replaced);
    g_free(table);
}

void site_table_expect(struct site_table *table, const struct mapping *mapping, uint64_t time_ns)
{
    struct mapping *old;

    for (uint64_t at = mapping->start;
         (old = address_space_next(*table->space, &at, mapping->end));) {
        struct replaced replaced = { old, MAX(old->start, mapping->start), at, time_ns };

        /* The loader maps a file whole before it maps its parts. */
        if (!old->inode || old->inode == mapping->inode)
            continue;
        if (table->replaced->len == REPLACED_MAX)
            g_array_remove_index(table->replaced, 0);
        mapping_ref(old);
        g_array_append_val(table->replaced, replaced);
    }
}

static struct mapping *mapping_at(const struct site_table *table, uint64_t address,
                                  uint64_t time_ns)
{
    EACH (struct replaced, replaced, table->replaced) {
        if (time_ns < replaced->until_ns && replaced->start <= address && address < replaced->end)
            return replaced->mapping;
    }
    return address_space_find(*table->space, address);
}

static void bind(const struct site_table *table, struct site *site, struct mapping *mapping)
{
    if (table->code->sampled)
        table->code->sampled(table->code->data, mapping, table->pid, site->address);
    g_atomic_pointer_set(&site->mapping, mapping_ref(mapping));
}

struct site *site_table_find(struct site_table *table, uint64_t address, bool may_be_entry,
                             uint64_t called_ns)
{
    struct mapping *mapping = mapping_at(table, address, called_ns);
    struct site *site = g_hash_table_lookup(table->sites, GSIZE_TO_POINTER(address));

    if (site && (site->mapping == mapping || !site->mapping || !mapping))
        return site;
    site = site_new(address, may_be_entry);
    g_hash_table_insert(table->sites, GSIZE_TO_POINTER(address), site);
    if (mapping)
        bind(table, site, mapping);
    else
        g_ptr_array_add(table->unmapped, site_ref(site));
    return site;
}

void site_table_retry(struct site_table *table)
{
    for (guint i = table->unmapped->len; i-- > 0;) {
        struct site *site = table->unmapped->pdata[i];
        struct mapping *mapping = address_space_find(*table->space, site->address);

        if (mapping) {
            bind(table, site, mapping);
            g_ptr_array_remove_index_fast(table->unmapped, i);
        }
    }
}
