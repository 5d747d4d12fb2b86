/* Divides what a domain measured in one window between idle, other programs and the code rows. */
#pragma once

#include "attribute/activity.h"
#include "attribute/prices.h"

/* One domain's readings in one window. */
struct takings {
    int64_t energy_uj, span_ns;
    /* The part of both that belongs to earlier windows, which could not wait for it. */
    int64_t late_uj, late_ns;
    double other_ns; /* the CPU time of other programs */
    GArray *spans;   /* the rest of span_ns, in order */
};

/* What the domains in the total have charged to a window's code rows. Starts as zeros. */
struct bill {
    int64_t energy_uj[TERMS][RULES];
};

struct charge {
    struct activity *activity;
    const struct candidates *candidates;
    const struct reach *reach;
    const struct prices *prices;
    const struct takings *takings;
    struct bill *bill; /* or NULL, to leave the code rows alone */
};

/* Adds exactly energy_uj to the row's three parts, and what is attributed to the code rows. */
void charge_split(const struct charge *charge, int64_t energy_uj, struct energy_row *sums);

/* Adds the window's rule rows. */
void charge_write_rules(const struct activity *activity, const struct candidates *candidates,
                        const struct bill *bill);
