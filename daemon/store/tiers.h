/* Rolls windows up into coarser ones, ages the finer ones, and keeps the store within its size. */
#pragma once

#include "store/statements.h"

/* The step of the first roll-up. */
#define TIERS_FIRST_STEP_S 10

struct retention {
    int64_t max_bytes;
    /* A node's store ages its tiers, and drops its oldest hours for room. A command's file keeps
     * everything that fits, and then gives up detail but never totals. */
    bool is_rolling;
};

/* Windows from before this have been rolled up, so no row may be added to them. */
int64_t tiers_open_from_s(struct statements *statements);

/* Call it once every window before now_s has been written. Returns whether it deleted any row that
 * has an id. */
bool tiers_advance(struct statements *statements, const struct retention *retention, int64_t now_s);
