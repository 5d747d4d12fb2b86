/* A radix sort takes a quarter of the time of comparing, which is left for rows that start alike.
 */
#include "symbols/by_start.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

struct key {
    uint32_t start; /* from the least */
    uint32_t row;
};

static uint64_t start_at(const GArray *rows, size_t row_bytes, size_t row)
{
    return *(const uint64_t *)(rows->data + row * row_bytes);
}

static void deal(const struct key *from, struct key *to, size_t count, unsigned shift)
{
    uint32_t places[DIGITS + 1] = { 0 };

    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift) % DIGITS + 1]++;
    for (size_t i = 1; i < DIGITS; i++)
        places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].start >> shift) % DIGITS]++] = from[i];
}

void by_start_sort(GArray *rows, GCompareFunc compare)
{
    size_t row_bytes = g_array_get_element_size(rows), count = rows->len;
    uint64_t least = UINT64_MAX, most = 0;

    for (size_t i = 0; i < count; i++) {
        least = MIN(least, start_at(rows, row_bytes, i));
        most = MAX(most, start_at(rows, row_bytes, i));
    }
    if (count < DIGITS / 8 || most - least > UINT32_MAX) {
        g_array_sort(rows, compare);
        return;
    }
    g_autofree struct key *both = g_new(struct key, 2 * count);
    g_autofree char *before = memcpy(g_malloc(count * row_bytes), rows->data, count * row_bytes);
    struct key *keys = both + count;

    for (size_t i = 0; i < count; i++)
        both[i] = (struct key){ start_at(rows, row_bytes, i) - least, i };
    deal(both, keys, count, 0);
    deal(keys, both, count, DIGIT_BITS);
    deal(both, keys, count, 2 * DIGIT_BITS);
    for (size_t i = 0, first = 0; i < count; i++) {
        memcpy(rows->data + i * row_bytes, before + keys[i].row * row_bytes, row_bytes);
        if (i + 1 < count && keys[i + 1].start == keys[i].start)
            continue;
        if (i > first)
            qsort(rows->data + first * row_bytes, i + 1 - first, row_bytes, compare);
        first = i + 1;
    }
}
