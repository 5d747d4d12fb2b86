/* Lets one thread of a root process use files with another user's rights for a while. */
#pragma once

#include <glib.h>
#include <sys/types.h>

struct identity {
    uid_t uid;
    gid_t gid;
    GArray *groups; /* gid_t */
};

/* Calls act as that user, and returns its result or a negative errno. The thread keeps its real and
 * effective ids, so the user cannot signal or trace it meanwhile. */
int identity_act_as(const struct identity *user, int (*act)(const void *data), const void *data);
