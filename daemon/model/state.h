/* What a thread's time went to, as its stack shows. */
#pragma once

enum state {
    STATE_UNKNOWN, /* nothing was sampled */
    STATE_COMPUTE,
    STATE_MPI,
    STATE_SHMEM,
    STATE_OPENMP,
    STATE_LOCK,
    STATE_GPU_WAIT,
    STATE_KERNEL,
    STATES
};

/* As the store and its users know them; the first is empty. */
extern const char *const state_names[STATES];
