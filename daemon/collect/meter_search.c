#include "collect/meter_search.h"

#include <errno.h>
#include <inttypes.h>

#include "collect/domains.h"
#include "model/each.h"

static void meter_free(void *data)
{
    struct meter *meter = data;

    if (!meter->failure)
        meter->source->close(meter);
    if (meter->domain.cpus)
        g_array_unref((GArray *)meter->domain.cpus);
    g_free(meter);
}

void meter_search_init(struct meter_search *search, struct meter_site *site)
{
    *search = (struct meter_search){ site, g_ptr_array_new_with_free_func(meter_free),
                                     g_ptr_array_new(), g_ptr_array_new_with_free_func(g_free) };
}

void meter_search_clear(struct meter_search *search)
{
    g_ptr_array_unref(search->admitted);
    g_ptr_array_unref(search->opened);
    g_ptr_array_unref(search->refused);
}

void meter_search_sift(const struct meter_search *search, GPtrArray *offers)
{
    for (guint i = offers->len; i-- > 0;)
        if (domains_find_twin(search->admitted, ((struct meter *)offers->pdata[i])->domain.name))
            g_ptr_array_remove_index(offers, i);
}

void meter_search_open(struct meter_site *site, GPtrArray *offers)
{
    EACH_POINTER (struct meter, meter, offers)
        meter->failure = -meter->source->open(meter, site);
}

void meter_search_add(struct meter_search *search, GPtrArray *offers)
{
    EACH_POINTER (struct meter, meter, offers) {
        if (!meter->failure)
            g_ptr_array_add(search->opened, meter);
        else if (!domains_find_twin(search->refused, meter->domain.name))
            g_ptr_array_add(search->refused, meter);
        else
            g_free(meter);
    }
    g_ptr_array_set_free_func(offers, NULL);
    g_ptr_array_set_size(offers, 0);
}

static int rank_of(const struct meter *meter)
{
    int rank = 0;

    while (meter_sources[rank] && meter_sources[rank] != meter->source)
        rank++;
    return rank;
}

static int compare_ranks(const void *a, const void *b)
{
    return rank_of(*(struct meter *const *)a) - rank_of(*(struct meter *const *)b);
}

void meter_search_admit(struct meter_search *search)
{
    guint first = search->admitted->len;

    g_ptr_array_sort(search->opened, compare_ranks);
    EACH_POINTER (struct meter, meter, search->opened) {
        if (domains_find_twin(search->admitted, meter->domain.name))
            meter_free(meter);
        else
            g_ptr_array_add(search->admitted, meter);
    }
    g_ptr_array_set_size(search->opened, 0);
    if (search->admitted->len == first)
        return;
    domains_relate(search->admitted, first, search->site);
    meter_search_sift(search, search->refused);
}

bool meter_search_is_wanting(const struct meter_search *search)
{
    EACH_POINTER (struct meter, meter, search->refused) {
        if (meter->failure == EACCES || meter->failure == EPERM)
            return true;
    }
    /* A container may not even see them. */
    EACH_POINTER (struct meter, meter, search->admitted) {
        if (meter->domain.in_total && meter->domain.gpu == GPU_NONE)
            return false;
    }
    return true;
}

char *meter_search_describe(const struct meter_search *search)
{
    GString *text = g_string_new(NULL);
    const char *source = NULL;

    EACH_POINTER (struct meter, meter, search->admitted) {
        if (meter->domain.source != source)
            g_string_append_printf(text, "%s%s: ", source ? "; " : "", meter->domain.source);
        g_string_append_printf(text, "%s%s", meter->domain.source == source ? ", " : "",
                               meter->domain.name);
        source = meter->domain.source;
    }
    if (!source && search->refused->len) {
        int failure = ((struct meter *)search->refused->pdata[0])->failure;

        g_string_printf(text, "the energy meters cannot be read (%s)%s", g_strerror(failure),
                        failure == EACCES ? "; only root may, and no phasord lends its readings"
                                          : "");
    } else if (!source) {
        g_autofree char *root = g_utf8_make_valid(search->site->sys_root, -1);

        g_string_printf(text, "no energy meter on this node: %s has none", root);
    }
    return g_string_free(text, FALSE);
}

void meter_search_all(struct meter_search *search, struct meter_site *site)
{
    meter_search_init(search, site);
    for (const struct meter_source *const *source = meter_sources; *source; source++) {
        g_autoptr(GPtrArray) offers = meter_source_find(*source, site);

        meter_search_open(site, offers);
        meter_search_add(search, offers);
    }
    meter_search_admit(search);
}

bool meter_search_try(struct meter *meter, char **detail)
{
    const struct domain *domain = &meter->domain;
    struct meter_reading reading = { 0 };
    int failure = meter->failure ?: -meter->source->read(meter, &reading);

    if (failure) {
        *detail = g_strdup_printf(
            "%s: %s%s", meter->where, failure == EBADMSG ? "holds no number" : g_strerror(failure),
            failure == EACCES ? "; `phasor run` borrows it from phasord, if that runs" : "");
        return false;
    }
    *detail = g_strdup_printf("%" PRIu64 " %s, %s%s (%s, %s)", reading.value,
                              domain->is_gauge ? "µW" : "µJ",
                              domain->in_total ? "in the total"
                              : domain->inside ? "not in the total: inside "
                                               : "not in the total",
                              !domain->in_total && domain->inside ? domain->inside->name : "",
                              domain->source, meter->where);
    return true;
}
