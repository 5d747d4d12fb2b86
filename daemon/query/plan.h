/* Chooses the windows that cover a range of time exactly once. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A row of the table `tier`. */
struct tier {
    int64_t step_s, kept_from_s, closed_until_s, functions_from_s;
};

/* Neighbouring windows of one tier. */
struct segment {
    int64_t step_s, from_s, to_s;
    bool is_open; /* past closed_until_s, so only a table without a finer tier has it */
};

struct plan_goal {
    int64_t from_s, to_s;
    int64_t step_s;      /* no window may cross a multiple of this; 0 for no such rule */
    int64_t finest_s;    /* the table's finest tier */
    int64_t preferred_s; /* use coarser tiers only where this one has aged out; or 0 */
};

struct plan {
    GArray *segments; /* in time order */
    /* The goal's, or more where fine tiers have aged out. Equal if nothing is covered. */
    int64_t from_s, to_s;
    int64_t step_s; /* the goal's or a coarser one; without one, the coarsest tier used */
};

/* Tiers go from fine to coarse, and each step is a multiple of the one before. */
void plan_make(struct plan *plan, const GArray *tiers, struct plan_goal goal);
void plan_clear(struct plan *plan);

typedef struct plan Plan;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)
