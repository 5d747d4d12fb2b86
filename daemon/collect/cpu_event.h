/* One perf event on one CPU, which may be closed and opened again. */
#pragma once

#include "collect/cpu_kinds.h"
#include "collect/period.h"
#include "collect/ring.h"
#include "collect/tally.h"
#include "opener/opener.h"

struct event_reading {
    uint64_t count, enabled_ns, running_ns;
};

struct cpu_event {
    int fd;      /* or -1 */
    uint64_t id; /* outlasts the descriptor, for the samples that are still in the ring */
    bool only_counts;
    struct period period;
    /* The period before the last change, until the first sample after that. */
    uint64_t earlier_period, changed_ns;
    uint64_t throttled_since_ns;
    struct event_reading last, untaken;
    uint64_t opened_ns, open_ns; /* the latter for earlier stays in this window */
    uint64_t sampled;            /* in this window */
    struct tally_cpu tally;
};

/* Opens the event in the form that its CPU takes, and only to count if it cannot be sampled.
 * Returns 0 or an errno. */
int cpu_event_open(struct cpu_event *event, struct opener *opener, const struct cpu_kinds *kinds,
                   struct opener_event request);
/* The same on any CPU that has the event, the request's first. */
int cpu_event_try(struct cpu_event *event, struct opener *opener, const struct cpu_kinds *kinds,
                  struct opener_event request);
/* Keeps what it has counted, for cpu_event_take(). */
void cpu_event_close(struct cpu_event *event);

/* The events that a sample stands for, or 0. */
uint64_t cpu_event_weigh(struct cpu_event *event, const struct record *record);
void cpu_event_adjust_period(struct cpu_event *event, uint64_t now_ns);

/* What it has counted since the last call. This wakes its CPU. */
struct event_reading cpu_event_take(struct cpu_event *event);
/* The part of the time since the last call, at since_ns, in which it was open. */
double cpu_event_take_open_share(struct cpu_event *event, uint64_t since_ns, uint64_t now_ns);
