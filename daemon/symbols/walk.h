/* Works out a state and inferred phases from a stack's frames, taken from the outermost inwards. */
#pragma once

#include "model/phase_table.h"
#include "model/state.h"
#include "symbols/runtimes.h"

#define WALK_REGION_PHASE "omp_parallel"
/* Deeper phases replace the innermost, so that recursive tasks make few paths. */
#define WALK_DEPTH_MAX 8

/* What the outermost frames say about the thread. */
enum origin {
    ORIGIN_UNKNOWN,
    ORIGIN_PROGRAM,
    ORIGIN_WORKER, /* of an OpenMP team */
};

/* Plain data, which starts as zeros but for is_complete. */
struct walk {
    struct phase_path *path; /* the table's */
    bool is_complete;        /* the first frame is the thread's first */
    bool has_begun;          /* it has seen more than system libraries */
    bool is_transport;       /* it has seen a transport, and no code that would be using it */
    uint8_t origin, depth;
    /* The runtime that the last frame works for, and what the outermost of its frames was. */
    uint8_t runtime, call;
    bool is_named, is_at_barrier, runs_tasks;
    /* Of the last frame. */
    uint8_t last_call;
    bool calls_back, is_kernel;
};

void walk_step(struct walk *walk, struct role role, struct phase_table *phases);
/* After the sampled frame. It completes the walk's path. */
enum state walk_finish(struct walk *walk, struct phase_table *phases);
