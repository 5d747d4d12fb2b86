/* The time for which a meter gave nothing, or nothing exact, and why. */
#pragma once

#include <stdint.h>

enum gap_kind {
    /* The domain has no step for it. */
    GAP_RESET,
    GAP_SPIKE,
    GAP_STALE,
    GAP_STUCK,
    GAP_UNREADABLE,
    GAP_VANISHED,
    GAP_LATE,
    GAP_SLOW,
    GAP_PAUSED,
    /* It has steps, of less worth. */
    GAP_BORROWED,
    GAP_PRORATED,
    GAP_KINDS
};

struct gap_row {
    const struct domain *domain;
    enum gap_kind kind;
    int64_t span_ns;
};

struct gap_info {
    const char *name; /* in the store and in `quality` */
    const char *note; /* follows the time and the domains */
};

extern const struct gap_info gap_infos[GAP_KINDS];
