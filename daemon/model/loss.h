/* The ways in which something can go unmeasured. Each is counted, stored and shown in `quality`. */
#pragma once

enum loss_kind {
    /* Of the node. */
    LOSS_SAMPLES,
    LOSS_THROTTLED,
    LOSS_WINDOWS,
    LOSS_GPU_READINGS,
    LOSS_GPU_STRANGERS,
    /* Of its hardware counters, in windows. */
    LOSS_COUNTERS_YIELDED,
    LOSS_COUNTERS_PAUSED,
    LOSS_COUNTERS_ESTIMATED,
    /* Of one process. */
    LOSS_FALLBACK_SAMPLES,
    LOSS_PHASES_TOO_DEEP,
    LOSS_PHASES_TOO_MANY,
    LOSS_PHASES_NO_THREAD,
    LOSS_UNMATCHED_ENDS,
    LOSS_PEERS,
    LOSS_UNWRAPPED_MPI,
    LOSS_UNWRAPPED_SHMEM,
    LOSS_AGENT_UNREADABLE,
    LOSS_OVER_QUOTA,
    LOSS_DETAIL,
    LOSS_LATE_READINGS,
    LOSS_GPU_SHARES,
    LOSS_KINDS
};

struct loss_info {
    const char *name; /* in the store and in `quality` */
    const char *note; /* follows the count */
};

extern const struct loss_info loss_infos[LOSS_KINDS];
