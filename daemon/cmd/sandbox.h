/* Takes from phasord's worker every right that it does not need. */
#pragma once

#include <stdbool.h>

#include "opener/identity.h"

/* For a root process with one thread. Afterwards it is that user, may lock memory, cannot start
 * programs or be traced, and is killed when its parent ends. */
bool sandbox_enter(const struct identity *user, pid_t parent, GError **error);
