/* Decides when phasord holds its hardware counters: not during a pause, and not while a job uses
 * them itself. */
#pragma once

#include "collect/sampler.h"
#include "collect/tasks.h"

enum yield_rule {
    YIELD_TO_JOBS, /* and to all else but system services */
    YIELD_TO_ALL,
    YIELD_TO_NONE,
};

enum custody_state {
    CUSTODY_NO_COUNTERS,
    CUSTODY_COUNTING,
    CUSTODY_YIELDED,
    CUSTODY_PAUSED,
};

struct custody_report {
    _Atomic enum custody_state state;
    _Atomic int64_t since_s;    /* since the Unix epoch */
    _Atomic uint32_t rival_pid; /* the one that we yield to, or 0 */
    _Atomic unsigned monitors;  /* services that may share the counters with us */
};

struct custody;

/* It keeps the row `counters` of sources up to date, and wakes epoll_fd with that data when it
 * needs custody_follow() at once. */
struct custody *custody_new(struct sampler *sampler, const struct opener *opener, GArray *sources,
                            enum yield_rule rule, bool is_paused, int epoll_fd, uint32_t data);

/* After each pass over the rings. Returns true to have the next one soon. */
bool custody_follow(struct custody *custody, struct tasks *tasks, uint64_t now_ns);
void custody_close_window(struct custody *custody, struct window *window);

/* Any thread may read it. */
const struct custody_report *custody_report(const struct custody *custody);

/* For any one other thread at a time. It waits until the collector has acted, and returns false
 * if that has not happened within a few seconds. */
bool custody_set_paused(struct custody *custody, bool is_paused);
