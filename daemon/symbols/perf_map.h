/* The names that a just-in-time compiler writes to /tmp/perf-PID.map, in lines of START SIZE NAME.
 */
#pragma once

#include "model/stack.h"
#include "symbols/room.h"

/* All that is read of one file, however often it is rewritten. */
#define PERF_MAP_MAX_BYTES (256 << 20)

struct perf_map;

/* The share must outlast it. */
struct perf_map *perf_map_new(struct share *share);
/* Accepts NULL. */
void perf_map_free(struct perf_map *map);

/* Reads the whole lines that are new in the file, and may wait for it. Any thread may call it.
 * Past the limit or the share it forgets its names, since the lines left out may replace them. */
void perf_map_read(struct perf_map *map, int fd);

/* Never waits for the file. For one thread at a time. NULL if no line covers the address. */
const struct location *perf_map_locate(struct perf_map *map, uint64_t address);
