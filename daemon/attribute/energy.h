/* Holds windows until their meters have been read, and then gives them their energy. It reads no
 * clock, file or device. */
#pragma once

#include "attribute/candidates.h"

struct energy;

/* A window of new work waits for up to look_ahead more, so that their readings improve its prices
 * too. With 0, the meters are expected to be read once for each window, as it ends. */
struct energy *energy_new(unsigned look_ahead, function_namer *name_function, void *data);
void energy_free(struct energy *energy);

/* Takes a window whose code rows have their states. After the last one, none waits. */
void energy_add(struct energy *energy, struct window *window, bool is_last);

/* Gives the oldest window back if it is ready, or NULL. In each of its energy rows the three parts
 * add up to what was measured, and its code and GPU rows have exactly what the domains in the total
 * have as attributed. */
struct window *energy_take(struct energy *energy);
