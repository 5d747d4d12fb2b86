/* Runs errands in lanes that have a few threads each, so that a lane whose errands hang leaves the
 * other threads to the other lanes. */
#pragma once

#include "collect/errands.h"

#define LANES_THREADS_MAX 18
#define LANES_THREADS_EACH 3
#define LANES_ERRANDS_EACH 16384

struct lanes;

struct lanes *lanes_new(const struct opener *opener, errand_function *run, void *data);
/* Waits for the errands that are left. */
void lanes_free(struct lanes *lanes);

/* Never waits. False if that lane is full, and the errand then stays the caller's. */
bool lanes_add(struct lanes *lanes, uint64_t key, void *errand);
