/* What a command's file says about preloading into it. */
#pragma once

#include <stdbool.h>

struct executable {
    const char *obstacle; /* why nothing can be preloaded, to follow "it"; or NULL */
    /* It calls pthread's locks, and is no launcher, shell or interpreter. */
    bool only_locks_for_itself;
};

/* Looks the command up as execvp() does. All is false for a script or an unreadable file. */
struct executable executable_examine(const char *command);
