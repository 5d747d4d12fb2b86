/* What one walk over a DWARF unit finds: its inlined calls, and the scopes that qualify names. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

#include "symbols/effort.h"

struct outline_call {
    void *entry;     /* for dwarf_die_addr_die() */
    uint32_t caller; /* counted from 1; 0 if it is the function that has the code */
};

struct outline {
    GArray *calls;
    GArray *code;   /* spans, whose values count calls from 1 */
    GArray *scopes; /* spans of the entries' places in memory */
};

/* False if the unit is damaged or the effort runs out, and it is then empty. */
bool outline_read(struct outline *outline, Dwarf_Die *unit, struct effort *effort);
void outline_clear(struct outline *outline);

/* Adds an entry's code to spans. False if the effort runs out. */
bool outline_add_code(GArray *spans, Dwarf_Die *entry, uint32_t value, struct effort *effort);

/* The call that an address is in, and the one which that is in; or NULL. */
const struct outline_call *outline_call_at(const struct outline *outline, uint64_t address);
const struct outline_call *outline_caller(const struct outline *outline,
                                          const struct outline_call *call);

/* The namespace, module, type or function that an entry is declared in; or NULL. */
void *outline_scope_of(const struct outline *outline, const Dwarf_Die *entry);
