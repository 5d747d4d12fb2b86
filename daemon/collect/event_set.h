/* Decides which events to sample and how often, by trying them. */
#pragma once

#include <linux/perf_event.h>

#include "collect/cpu_kinds.h"
#include "collect/period.h"
#include "model/window.h"
#include "opener/opener.h"

struct sampled_event {
    struct event_spec spec;
    struct period period;    /* that each CPU starts with */
    uint64_t longest_period; /* on any CPU, in the last window */
    uint64_t counted,
        sampled; /* so far: by reading it, and by adding up its samples, both scaled */
    /* An earlier event with which it takes its turns, so that their ratio needs no scaling; or 0.
     */
    unsigned partner;
};

static inline bool sampled_is_hardware(const struct sampled_event *event)
{
    return event->spec.type != PERF_TYPE_SOFTWARE;
}

struct event_wish {
    unsigned rate_hz;
    const GArray *counters; /* struct event_spec, or NULL for what the node has */
    int32_t pid;            /* or -1 for every process */
    int32_t cpu;            /* the first to try them on */
    unsigned cpus;
    const struct cpu_kinds *kinds;
};

/* Returns struct sampled_event, the clock first, and appends struct source_row to sources. A
 * default counter that is refused is left out; the clock or a named one is an error. */
GArray *event_set_choose(struct opener *opener, const struct event_wish *wish, GArray *sources,
                         GError **error);
bool event_set_has_hardware(const GArray *events);
