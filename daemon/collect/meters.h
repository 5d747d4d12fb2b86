/* Reads the node's energy meters just before each second ends, on a thread of their own. */
#pragma once

#include "model/batch.h"
#include "opener/opener.h"

struct meters;

/* Takes a first reading, and appends a struct source_row. Returns NULL if no meter can be read.
 * With reads_node_busy, it also reads how busy the whole node was. */
struct meters *meters_new(const struct opener *opener, const char *sys_root, bool reads_node_busy,
                          GArray *sources);

/* Moves what has been read into the batch. For the last window it reads first, and so may wait. */
void meters_close_window(struct meters *meters, struct batch *batch, bool is_last);
