#include "collect/meter_source.h"

#include "model/each.h"

static const char *intern_valid(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return g_intern_string(valid);
}

struct meter *meter_offer(GPtrArray *offers, const char *name, const char *where)
{
    struct meter *meter = g_new(struct meter, 1);

    *meter = (struct meter){
        .domain = { .name = intern_valid(name), .gpu = GPU_NONE, .resolution_uj = 1 },
        .where = intern_valid(where),
        .fd = -1,
    };
    g_ptr_array_add(offers, meter);
    return meter;
}

GPtrArray *meter_source_find(const struct meter_source *source, struct meter_site *site)
{
    GPtrArray *offers = g_ptr_array_new_with_free_func(g_free);

    source->find(site, offers);
    EACH_POINTER (struct meter, meter, offers) {
        meter->source = source;
        meter->domain.source = meter->domain.source ?: source->name;
    }
    return offers;
}
