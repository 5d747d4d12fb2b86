/* Finds the nameless functions that an OpenMP library's calls end in. A stripped libgomp jumps from
 * GOMP_barrier and omp_set_lock to such functions, so no frame tells a barrier from a lock. */
#pragma once

#include "symbols/image.h"
#include "symbols/runtimes.h"

struct tail_calls;

/* Leaves fd open. NULL for any other file, and without an image. */
struct tail_calls *tail_calls_load(int fd, const char *path, const struct image *image);
/* Both accept NULL. */
void tail_calls_free(struct tail_calls *calls);
enum call tail_calls_at(const struct tail_calls *calls, uint64_t offset_bytes);
