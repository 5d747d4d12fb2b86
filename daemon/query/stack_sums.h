/* Sums the rows of stack_usage into the groups of the view `stacks`. */
#pragma once

#include "query/groups.h"
#include "query/sampled.h"

/* A group's sums. */
struct stack_sums {
    struct cpu_time self, inclusive;
};

/* What a group's key holds. */
enum {
    PART_STACK,       /* a const struct call *; 0 for unsampled time, and without `stack` in by= */
    PART_COMPLETENESS /* with `complete` in by= */
};

enum completeness {
    STACK_UNSAMPLED,
    STACK_INCOMPLETE,
    STACK_COMPLETE
};

extern const struct facts stack_time_facts;

/* Gives the share of incomplete stacks among the samples, before the filters on frames. */
double stack_sums_read(struct reading *reading, struct groups *groups);
