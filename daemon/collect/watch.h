/* Keeps what is known of running processes fresh: probes them, and reads their CPU clocks. */
#pragma once

#include "collect/tasks.h"

/* Adds a struct probe to the errands for each process that is due one. */
void watch_probe(struct tasks *tasks, struct errands *errands, uint64_t now_ns);

/* Whether the batch has a few samples at most, all of the kernel's threads or of phasord. */
bool watch_saw_only_upkeep(const struct tasks *tasks, uint64_t since_ns);

/* How long young processes can be left alone. */
uint64_t watch_pause_ns(const struct tasks *tasks, uint64_t now_ns);

/* After lost records: trusts nothing until it has been probed again. */
void watch_everything_again(struct tasks *tasks);

/* The kernel's tick, or 0 if CPU clocks can be too stale to use. */
int64_t watch_tick_ns(void);

/* Corrects the samples of young processes, or of all that were sampled since since_ns, by their
 * CPU clocks. Every sample before now_ns must have been taken. */
void watch_cpu_clocks(struct tasks *tasks, int64_t tick_ns, uint64_t now_ns, uint64_t since_ns);

/* Corrects one task by a reading of its clock. */
void watch_take_cpu_ns(struct tasks *tasks, struct task *task, int64_t cpu_ns);
