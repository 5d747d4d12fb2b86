/* Offers the shared memory to collectors. */
#pragma once

#include <stdbool.h>

/* Never waits. Returns whether any collector's socket took the descriptor. */
__attribute__((visibility("hidden"))) bool agent_announce(int memory_fd);
