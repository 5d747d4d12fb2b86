#include "symbols/sites.h"

#include "model/each.h"
#include "model/units.h"

/* Most files load within this, and their sites are then stored once for all processes. */
#define MOMENT_NS (50 * NS_PER_MS)
#define LAST_WAIT_NS (8 * NS_PER_S)
/* After this, a site keeps what is known of it. */
#define PATIENCE_S 120

struct sites {
    struct binaries *binaries;
    GPtrArray *awaited;
};

struct sites *sites_new(struct binaries *binaries)
{
    struct sites *sites = g_new(struct sites, 1);

    *sites = (struct sites){ binaries, g_ptr_array_new_with_free_func(site_unref) };
    return sites;
}

void sites_free(struct sites *sites)
{
    g_ptr_array_unref(sites->awaited);
    g_free(sites);
}

static bool starts_function(const struct code *code, const struct frame *frame)
{
    uint64_t offset_bytes = frame_offset_bytes(frame), start = 0;

    if (!code || !code->image)
        return false;
    if (!image_symbol_at(code->image, offset_bytes, &start))
        start = image_entry_at(code->image, offset_bytes);
    return start == offset_bytes;
}

static bool locate(struct sites *sites, struct site *site, bool is_final)
{
    struct locating how = { true, is_final, site->awaited_from_s * NS_PER_S };
    struct frame *frame = &site->frame;

    if (site->is_located)
        return true;
    *frame = (struct frame){ g_atomic_pointer_get(&site->mapping), site->address };
    if (!frame->mapping)
        return site->is_located = is_final;
    const struct code *code = binaries_code(sites->binaries, frame->mapping);

    /* What a call returns to may belong to the next line. */
    if (frame->address > frame->mapping->start &&
        !(site->may_be_entry && starts_function(code, frame)))
        frame->address--;
    return site->is_located = (code && binaries_locate(sites->binaries, frame, how)) || is_final;
}

bool sites_take(struct sites *sites, struct window *window, bool is_last)
{
    guint earlier = sites->awaited->len;

    EACH (struct phase_row, row, window->phases) {
        struct site *site = row->site;

        if (!site || site->is_awaited)
            continue;
        site->is_awaited = true;
        site->awaited_from_s = window->time_s;
        if (!locate(sites, site, false))
            g_ptr_array_add(sites->awaited, site_ref(site));
    }
    if (sites->awaited->len > (is_last ? 0 : earlier))
        binaries_wait(sites->binaries, is_last ? LAST_WAIT_NS : MOMENT_NS);
    for (guint i = sites->awaited->len; i-- > 0;) {
        struct site *site = sites->awaited->pdata[i];

        if (!locate(sites, site,
                    is_last || ABS(window->time_s - site->awaited_from_s) > PATIENCE_S))
            continue;
        if (i < earlier)
            g_ptr_array_add(window->sites, site_ref(site));
        g_ptr_array_remove_index_fast(sites->awaited, i);
    }
    return sites->awaited->len;
}
