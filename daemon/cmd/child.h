/* The command that `phasor run` starts. It gets the descriptors, signal settings and limits that
 * we were given, and we end as it did. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* As env(1) and the shells have them. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

struct child {
    pid_t pid;
    int signal_fd; /* readable when child_poll() has something to do */
    int start_fd, witness_fd;
    int status; /* as wait() gives it */
    int64_t own_cpu_ns, tree_cpu_ns;
};

/* Forks a child that waits. Call it before any thread starts. */
bool child_prepare(struct child *child, char **command, GError **error);

/* Lets it call exec. Returns 0 or, if that failed, the errno. */
int child_start(struct child *child);
/* Sets the error from the errno of a failed exec, and returns the exit status for it. */
int child_fail_to_run(const char *command, GError **error);
/* Ends the child instead of starting it. */
void child_abandon(struct child *child);

/* Passes on the signals that were meant for it. Returns true once it has exited. */
bool child_poll(struct child *child);

/* Returns its exit status or, if a signal ended it, ends us by the same. */
int child_end_alike(const struct child *child);
