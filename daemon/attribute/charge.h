/* Divides what a domain measured in one window between idle, other programs and the code rows. */
#pragma once

#include "attribute/activity.h"
#include "attribute/prices.h"

/* One domain's readings in one window. */
struct takings {
    int64_t energy_uj, cut_error_uj, span_ns;
    /* The part of both that belongs to earlier windows, which could not wait for it. */
    int64_t late_uj, late_ns;
    double other_ns; /* the CPU time of other programs */
    GArray *spans;   /* the rest of span_ns, in order */
};

struct due {
    int64_t energy_uj, idle_uj;
    float error_uj, job_error_uj;
};

/* What the domains in the total have charged to a window. Starts as zeros. */
struct bill {
    struct due *dues; /* by code row */
    int64_t energy_uj[TERMS][RULES];
};

struct charge {
    struct activity *activity;
    const struct candidates *candidates;
    const struct reach *reach;
    const struct prices *prices;
    const struct takings *takings;
    struct bill *bill; /* or NULL, for a domain outside the total */
};

/* Adds exactly energy_uj to the row's three parts, and what is attributed to the bill. */
void charge_split(const struct charge *charge, int64_t energy_uj, struct energy_row *sums);

/* Writes the bill into the window's code rows, and adds its rule rows. */
void charge_settle(const struct activity *activity, const struct candidates *candidates,
                   const struct bill *bill);
