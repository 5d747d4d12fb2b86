/* Notices other programs that use the hardware counters.
 *
 * Nothing in our own readings would show them: the kernel serves a CPU's events before a task's,
 * and a group that does not fit beside ours just never runs. But it numbers all perf events from
 * one sequence. So we open a dummy now and then, and only when a number has been skipped do we
 * search the processes' descriptors. */
#pragma once

#include "opener/opener.h"

/* Starts as zeros. One thread uses it at a time. */
struct rivals {
    GArray *users; /* struct perf_user, as of the last search; or NULL */
    uint64_t last_id;
    unsigned owed_searches;
    uint64_t searched_ns, paid_until_ns;
};

/* Brings `users` up to date, and may wait. As long as the process `known` is one of them, it looks
 * no further; 0 is none. */
void rivals_look(struct rivals *rivals, struct opener *opener, uint32_t known, uint64_t now_ns);
