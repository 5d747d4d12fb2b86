/* Gives each sample the state and the phases that its stack shows. For the collector's thread. */
#pragma once

#include "symbols/binaries.h"

struct states;

struct states *states_new(struct binaries *binaries);
void states_free(struct states *states);

/* For a window whose code rows have their callers, and are not summed yet. */
void states_assign(struct states *states, struct window *window);

/* What a row's `function` stands for, for g_free(): a symbol, or else a file. */
char *states_name_function(void *states, const struct code_row *row);
