/* Counts the node's traffic to and from memory. The counters of memory controllers cannot sample,
 * so a thread of their own reads them just before each second ends. */
#pragma once

#include "model/window.h"
#include "opener/opener.h"

/* One counter of one controller. */
struct uncore_event {
    struct event_spec spec;
    int32_t cpu;
    enum memory_way way;
    double count_bytes;
};

/* Takes PMU/EVENT/, whose size sysfs gives, or BYTES * PMU/TERMS/. Appends struct uncore_event for
 * each instance of the PMU and each socket. */
bool uncore_resolve(const char *sys_root, const char *text, enum memory_way way, GArray *events,
                    GError **error);

/* Whether they can all be opened. */
bool uncore_try(struct opener *opener, const GArray *events, GError **error);

/* Takes at least one event. It lasts as long as the program. */
struct uncore *uncore_new(struct opener *opener, const GArray *events, bool is_paused,
                          GError **error);

/* Closes the counters, or has them opened again within a second. It may wait for a reading. */
void uncore_pause(struct uncore *uncore, bool is_paused);

/* Sets the window's memory row. Only for the last window does it wait for a reading. */
void uncore_close_window(struct uncore *uncore, struct window *window, bool is_last);

/* As read() gives it. */
struct uncore_reading {
    uint64_t count, enabled_ns, running_ns;
};

/* The events between two readings, scaled if the counter was multiplexed. False if it never ran. */
bool uncore_count_between(const struct uncore_reading *before, const struct uncore_reading *after,
                          double *count);
