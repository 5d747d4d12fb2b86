/* A child of the supervisor that performs the requests of one of the worker's threads, or a child
 * of a local opener that reads its GPUs. */
#pragma once

#include <sys/types.h>

#include "opener/operations.h"

/* Forks it, and returns the worker's end of its channel, or a negative errno. It ends when that is
 * closed, when its parent dies, and when a request takes longer than its timeout. */
int helper_start(const struct operation_context *context, pid_t *pid);
