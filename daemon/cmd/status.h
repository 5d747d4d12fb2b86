/* The body of /api/v1/status: the sources, what was lost, and what the daemon costs. */
#pragma once

#include <jansson.h>

#include "cmd/pipeline.h"

struct status;

struct status *status_new(const struct settings *settings, struct opener *opener,
                          const struct pipeline *pipeline);

/* On the collector's thread: once with NULL, and then for each window. */
void status_observe(struct status *status, const struct window *window);

/* On any thread, with a struct status. */
json_t *status_describe(void *data, bool is_administrator);
