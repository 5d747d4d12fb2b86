/* Keeps the phases of OpenMP's regions, barriers and tasks, whichever runtime reports them. */
#pragma once

#include "../interpose/entry.h"

#pragma GCC visibility push(hidden)

/* An explicit task, or all zero for a thread's share of a region. */
struct task {
    uintptr_t object;
    const void *site;
};

/* Where a thread is. */
struct place {
    struct region *region; /* a worker's is freed while it sleeps */
    const void *site;      /* the region's */
    const struct runtime *runtime;
    struct task task;
};

struct region {
    void *first_word; /* of the body's data, where libgomp looks for reductions */
    void (*body)(void *data);
    void *data;
    const struct runtime *runtime;

    const void *site, *starter;
    struct phasor_context context;
    struct place outer; /* the starter's */
    unsigned room;
    _Atomic unsigned count;
    struct phasor_worker *workers[];
};

/* These two are for the starter. Without memory the region is NULL, and must be ended even so. */
struct region *regions_start(const struct runtime *runtime, const void *site,
                             unsigned most_threads);
void regions_end(void);
/* For each member of the team. A worker need not leave: the region's end does that for it. */
void regions_join(struct region *region);
/* For a worker, these two still describe its last region. The runtime is NULL under OMPT. */
bool regions_is_inside(void);
const struct runtime *regions_runtime(void);

/* A NULL site is the region's. */
void regions_begin_barrier(const void *site);
/* For a call that only afterwards turns out to have been a barrier, or not. */
void regions_begin_uncounted_barrier(const void *site);
void regions_count_barrier(const void *site);
void regions_end_barrier(void);

/* Pauses or ends the thread's task and goes on with another, so that recursive tasks do not nest.
 * Returns the former. */
struct task regions_switch_task(struct task next, bool is_new);
void regions_begin_taskwait(const void *site);
void regions_end_taskwait(void);

#pragma GCC visibility pop
