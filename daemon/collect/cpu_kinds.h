/* The kinds of CPU in a hybrid node, each of which has a PMU of its own. */
#pragma once

#include <glib.h>

#include "model/event_spec.h"

struct cpu_kinds;

/* Reads bus/event_source/devices below sys_root. */
struct cpu_kinds *cpu_kinds_read(const char *sys_root);
void cpu_kinds_free(struct cpu_kinds *kinds);

bool cpu_kinds_are_several(const struct cpu_kinds *kinds);

/* Gives the event as that CPU's PMU takes it, or false if it is one of another kind's. */
bool cpu_kinds_fit(const struct cpu_kinds *kinds, int cpu, struct event_spec *spec);
