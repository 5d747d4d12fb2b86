/* Runs chores when they are due, on one thread while all are quick. A chore that is slow or hangs
 * keeps only its own thread, and another takes over the rest. A crew lasts as long as its
 * program. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define CHORE_NEVER G_MAXINT64

/* Times are g_get_monotonic_time()'s. */
struct chore {
    /* Called with the lock held, which it lets go of while it waits. Returns when it is next due.
     */
    gint64 (*run)(struct chore *chore);
    gint64 due_us;
    gint64 running_us; /* since when, or 0 */
    bool is_slow;      /* it was the last time; the caller may say so of the first */
};

struct crew {
    GMutex lock; /* held for each call below but crew_init() */
    GCond changed, relief;
    GCond progress; /* broadcast after each chore */
    GPtrArray *chores;
    unsigned running, spare, threads;
    bool has_lookout;
    gint64 watch_us;
};

/* Unless `watch_us` is 0, a spare thread does what crew_check() does, that often. */
void crew_init(struct crew *crew, gint64 watch_us);
/* Of chores that are due together, the last one added runs first. */
void crew_add(struct crew *crew, struct chore *chore);
/* Makes it due at once; if it is running, once more. */
void crew_hurry(struct crew *crew, struct chore *chore);
/* Gives the chores another thread if all of theirs are held up. It does not wait. */
void crew_check(struct crew *crew);
/* Waits until `is_done` or the deadline. */
bool crew_await(struct crew *crew, bool (*is_done)(void *data), void *data, gint64 patience_us);
