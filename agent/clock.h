/* Chooses the agent's clock. */
#pragma once

#include "ticks.h"

#pragma GCC visibility push(hidden)

/* The same for the life of the program, forked children included. */
enum ticks_source agent_ticks_source(void);

/* About half a microsecond: less than any phase that a sample has interrupted. */
uint64_t agent_ticks_brief(enum ticks_source source);

#pragma GCC visibility pop
