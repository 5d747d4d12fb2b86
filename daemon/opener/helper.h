/* A child of the supervisor that performs the requests of one of the worker's threads. */
#pragma once

#include <sys/types.h>

#include "opener/operations.h"

/* Forks it, and returns the worker's end of its channel, or a negative errno. It ends when that is
 * closed, when its parent dies, and when a request takes longer than OPENER_TIMEOUT_S. */
int helper_start(const struct operation_context *context, pid_t *pid);
