/* From a window's readings of a counter to its scale and its coverage. Reads nothing itself. */
#pragma once

#include "model/batch.h"

/* What is remembered of one event on one CPU. */
struct tally_cpu {
    /* The part of its latest reading in which it had no counter: events that do not all fit take
     * turns, and pinned ones can leave no counter at all. */
    double waited;
    /* A counter that is read late has run into the next window, and is not short of that there. */
    uint64_t ahead_ns;
    uint64_t unshared; /* counted without samples, and not yet given to anything that ran */
};

/* One event over all CPUs, weighted by how busy each was. Starts as zeros. */
struct tally {
    double all, accounted, running;
};

/* Takes a reading that ran for running_ns out of possible_ns. */
void tally_read(struct tally_cpu *cpu, uint64_t running_ns, uint64_t possible_ns);
/* What one counted event stands for. */
double tally_scale(const struct tally_cpu *cpu);

/* Adds a CPU on which the event was open for that share of the window. */
void tally_add(struct tally *tally, const struct tally_cpu *cpu, uint64_t busy_ns,
               double open_share);
struct event_row tally_row(const struct tally *tally, const char *name, int64_t span_ns);

/* Adds a sample of the event beside each of the clock's, so that they share their CPU's unshared
 * count equally. cpus is by number. Returns how much it gave out. */
uint64_t tally_share_out(struct batch *batch, unsigned event, struct tally_cpu *const *cpus,
                         unsigned cpu_count);
