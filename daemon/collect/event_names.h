/* Turns the names in --events into perf events. */
#pragma once

#include <glib.h>

#include "model/event_spec.h"

#define EVENTS_MAX 16

/* Takes a comma-separated list of perf's generic names, raw codes (r01c2) and libpfm4's names, and
 * returns struct event_spec, each event once. CPU time is always sampled, so cpu-clock and
 * task-clock add nothing, and neither does `none`. */
GArray *event_names_parse(const char *list, GError **error);
