#include "model/site.h"

struct site *site_new(uint64_t address, bool may_be_entry)
{
    struct site *site = g_new(struct site, 1);

    *site = (struct site){
        .references = 1,
        .token = (int64_t)g_random_int_range(1, G_MAXINT32) << 32 | g_random_int(),
        .address = address,
        .may_be_entry = may_be_entry,
    };
    return site;
}

struct site *site_ref(struct site *site)
{
    if (site)
        g_atomic_int_inc(&site->references);
    return site;
}

void site_unref(void *data)
{
    struct site *site = data;

    if (!site || !g_atomic_int_dec_and_test(&site->references))
        return;
    mapping_unref(site->mapping);
    g_free(site);
}
