/* Ranges of addresses that may lie within one another, in a GArray. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* More would take too long to sort, and are left out. */
#define SPANS_MAX (2 << 20)

struct span {
    uint64_t start;
    uint32_t size_bytes;
    uint32_t value; /* of two that start together, the higher is the inner one */
    uint32_t outer; /* counted from 1 */
};

GArray *spans_new(void);
/* Linkers move the code that they discard to address 0 or 1, or to the very end: such a range is
 * left out, like an empty one. */
void spans_add(GArray *spans, uint64_t start, uint64_t end, uint32_t value);
/* Comes between adding and finding. */
void spans_index(GArray *spans);
/* The innermost one that covers the address, or NULL. */
const struct span *spans_find(const GArray *spans, uint64_t address);
