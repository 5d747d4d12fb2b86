/* Turns one energy counter's readings into steps. */
#pragma once

#include "model/batch.h"

/* Starts as zeros but for the first two fields. */
struct meter {
    struct meter_step pending;     /* with its domain; what has been counted and not taken yet */
    uint64_t range_uj;             /* where the count wraps, or 0 */
    uint64_t count_uj, counted_ns; /* the last reading that was used */
};

/* Returns false if the reading was unusable. */
bool meter_add_reading(struct meter *meter, uint64_t count_uj, uint64_t time_ns);
