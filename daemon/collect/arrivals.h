/* Probes and agents' hellos, which wait until the records from before them have been taken. */
#pragma once

#include "collect/tasks.h"

struct arrivals;

/* For a tree, hellos from outside it are dropped. */
struct arrivals *arrivals_new(struct opener *opener, int agent_fd, bool is_tree);

/* Where to add a struct probe. */
struct errands *arrivals_probers(const struct arrivals *arrivals);

/* Fetches what has come. The records up to taken_ns have been taken already. */
void arrivals_gather(struct arrivals *arrivals, uint64_t taken_ns, uint64_t now_ns);
void arrivals_give(struct arrivals *arrivals, struct tasks *tasks, uint64_t until_ns);
bool arrivals_are_waiting(const struct arrivals *arrivals);
