/* The place in a program from which it makes a wrapped call. */
#pragma once

#include <stdbool.h>

#include "model/stack.h"

/* Totals refer to it at once, and its mapping and its name may follow. */
struct site {
    int references;
    int64_t token; /* random and above 0: the store knows it by this until it is located */
    uint64_t address;
    bool may_be_entry;       /* a function's first instruction, rather than a return address */
    struct mapping *mapping; /* a reference; the collector sets it once, atomically */

    /* These belong to the thread that writes the store. */
    struct frame frame; /* borrows the mapping */
    bool is_awaited, is_located;
    int64_t awaited_from_s;
};

struct site *site_new(uint64_t address, bool may_be_entry);
/* Both accept NULL. */
struct site *site_ref(struct site *site);
void site_unref(void *site);
