/* Threads for work that may wait for a file, each with an opener to itself. */
#pragma once

#include "opener/opener.h"

struct errands;

typedef void errand_function(struct opener *opener, void *errand, void *data);

/* Threads start as they are needed, up to most_threads. */
struct errands *errands_new(const struct opener *opener, int most_threads, errand_function *run,
                            void *data);
/* Waits for the errands that are left. */
void errands_free(struct errands *errands);

void errands_add(struct errands *errands, void *errand);
