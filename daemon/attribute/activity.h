/* What ran in one window, on which CPUs and when, by the terms of the power model. */
#pragma once

#include "attribute/candidates.h"
#include "attribute/matrix.h"
#include "model/energy.h"

struct span {
    uint64_t start_ns, end_ns;
};

/* The CPUs whose work draws a domain's power. */
struct reach {
    uint8_t *has; /* by number; NULL for all */
    unsigned size, count;
};

struct reach reach_of(const struct domain *domain);

static inline bool reach_has(const struct reach *reach, int32_t cpu)
{
    return !reach->has || ((unsigned)cpu < reach->size && reach->has[cpu]);
}

/* A sample of CPU time. It stands for one period around its time, within the window. */
struct tick {
    uint64_t start_ns;
    uint32_t row;
    uint32_t previous;   /* the tick before it on its CPU */
    float amount_ns;     /* as in its row */
    float time_ns;       /* the same, or better where an agent knows */
    float edge_variance; /* 0 if no agent counts its calls */
    uint16_t cpu;
    bool is_exact; /* the ticks of its thread and phase add up to the agent's total */
};

struct activity {
    struct window *window;
    struct span span;
    uint8_t *terms; /* by code row */
    GArray *ticks;
    GArray *unsampled; /* the numbers of the rows that have CPU time and no sample */
};

/* Returns the terms that went to new candidates. */
uint64_t activity_init(struct activity *activity, struct window *window,
                       struct candidates *candidates);
void activity_clear(struct activity *activity);

/* What ran as these terms counts as TERM_REST from now on. */
void activity_drop_terms(struct activity *activity, uint64_t terms);

/* How much of the CPU time that no sample showed counts as these CPUs'. */
double activity_unsampled_share(const struct activity *activity, const struct reach *reach);

/* For a part of the window: adds each term's CPU time, and that part's length to TERM_IDLE. Adds
 * to `blur` the covariance of their sampling errors, in ns², times the weight. */
void activity_measure(const struct activity *activity, const struct reach *reach,
                      double unsampled_share, struct span part, double time_ns[TERMS],
                      struct matrix *blur, double weight);
