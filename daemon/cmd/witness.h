/* Tells a signal that was sent to us alone from one that went to our whole process group or job.
 * The kernel does not say, so an idle process beside us notes what it gets too. */
#pragma once

#include <stdbool.h>

/* Call it with the signals blocked, before any thread starts. command is the tail of our argv.
 * Returns a socket, or -1; the witness ends when that is closed. */
int witness_start(char **command);

/* Takes 20 ms to say no. */
bool witness_also_got(int fd, int signal_number);
