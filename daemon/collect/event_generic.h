/* perf's generic events, which have one name on every CPU. */
#pragma once

#include <glib.h>

#include "model/event_spec.h"

/* One struct event_spec for each spelling, an event's own name before its aliases. */
GArray *event_generic_list(void);

const char *event_generic_describe(const struct event_spec *spec);
