/* What the collector saw in one window, as attribution takes it. */
#pragma once

#include "model/energy.h"
#include "model/window.h"

/* A process, as far as attribution needs to know it. */
struct subject {
    int64_t process;      /* its row */
    struct subject *pool; /* if set, it counts as that one */
    uint64_t owner;       /* the same for the processes that one user has in one job; never 0 */
    int64_t sampled_ns;   /* what its clock samples in this window stand for */
    /* What the kernel charged it beyond its samples, or less. Attribution takes what it can use,
     * and leaves the rest for a later window. */
    int64_t correction_ns;
    int64_t alive_ns; /* in this window */
    bool is_ended;
    uint8_t families; /* of the phases that its agent has reported */
    double scale;     /* attribution's own */
};

struct sample {
    struct subject *subject;
    struct phase_path *path; /* lasts as long as the batch */
    struct mapping *mapping; /* a reference, which attribution takes; or NULL */
    struct stack *callers;   /* the same */
    uint64_t address, time_ns;
    uint64_t site;  /* of the innermost phase that has one, or 0 */
    int64_t weight; /* nanoseconds or events */
    uint32_t tid;
    uint16_t cpu;
    uint8_t event;
    bool is_unplaced;   /* its thread has phases, but which one it was in is not on record */
    uint32_t ancestors; /* 1 + the place of its first in the window's; or 0 for none */
};

/* Events that were counted and that no sample stands for. */
struct remainder {
    struct subject *subject;
    uint32_t event;
    int64_t amount;
};

struct batch {
    struct window *window; /* still without usage, code and energy */
    GArray *samples, *remainders, *meter_steps;
    GArray *gpu_reports;
    GPtrArray *subjects; /* every one that the above refer to, or that has a correction */
    int64_t period_ns;   /* of the clock samples */
    unsigned cpus;
    bool samples_kernel;
};

void batch_init(struct batch *batch);
/* Empties it, for the next window. */
void batch_reset(struct batch *batch);
void batch_clear(struct batch *batch);

static inline struct subject *subject_counted_as(struct subject *subject)
{
    return subject->pool ? subject->pool : subject;
}
