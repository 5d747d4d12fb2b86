/* Wakes a sleeping collector at the next fork, exec or exit on any CPU, so that it need not keep
 * looking. Each CPU gets an event with a ring of one page. That ring is only emptied to arm the
 * bell; once full, it costs a busy node no wake-ups. */
#pragma once

#include "opener/opener.h"

struct doorbell;

/* It wakes epoll_fd with that data, once for each CPU until it is armed again. */
struct doorbell *doorbell_new(struct opener *opener, int cpu_count, int epoll_fd, uint32_t data);

/* For a CPU that has just come online, or whose event the kernel has detached. */
void doorbell_open_cpu(struct doorbell *doorbell, int cpu);

/* Returns true if every online CPU has a bell, and none has rung since the last call. */
bool doorbell_arm(struct doorbell *doorbell);
