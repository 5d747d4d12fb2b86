#include "symbols/spans.h"

#include "model/search.h"
#include "symbols/by_start.h"

#define DEPTH_MAX 128

GArray *spans_new(void)
{
    return g_array_new(false, false, sizeof(struct span));
}

void spans_add(GArray *spans, uint64_t start, uint64_t end, uint32_t value)
{
    struct span span = { start, end - start, value };

    if (start > 1 && start < end && end - start <= UINT32_MAX && spans->len < SPANS_MAX)
        g_array_append_val(spans, span);
}

static int compare(const void *a, const void *b)
{
    const struct span *left = a, *right = b;

    if (left->start != right->start)
        return left->start < right->start ? -1 : 1;
    return (left->value > right->value) - (left->value < right->value);
}

/* Looks outwards from a span that starts no later than the address. Both count from 1. */
static uint32_t covering(const struct span *all, uint32_t number, uint64_t address)
{
    for (int depth = 0; number && depth < DEPTH_MAX; depth++, number = all[number - 1].outer)
        if (address - all[number - 1].start < all[number - 1].size_bytes)
            return number;
    return 0;
}

void spans_index(GArray *spans)
{
    struct span *all = (void *)spans->data;

    by_start_sort(spans, compare);
    for (guint i = 0; i < spans->len; i++)
        all[i].outer = covering(all, i, all[i].start);
}

const struct span *spans_find(const GArray *spans, uint64_t address)
{
    const struct span *all = (void *)spans->data;
    uint32_t number = covering(all, SEARCH_FIRST(i, spans->len, all[i].start > address), address);

    return number ? &all[number - 1] : NULL;
}
