/* The process that keeps root: it starts helpers for the worker, and does nothing that can hang. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* Including those that the kernel has not let go of yet. Beyond it, calls fail with -EAGAIN. */
#define SUPERVISOR_HELPERS_MAX 64

/* Call it before forking the worker, so that neither process misses a signal. It blocks SIGTERM,
 * SIGINT, SIGHUP, SIGCHLD and SIGALRM. */
void supervisor_block_signals(void);

/* Serves control_fd, which it takes over, and passes SIGTERM and SIGINT on to the worker as
 * SIGTERM. Returns when the worker has ended, or was killed for not stopping, with its status as
 * wait() gives it. */
bool supervisor_run(int control_fd, const char *sys_root, pid_t worker, int *worker_status,
                    GError **error);
