/* Turns the names in --events into perf events, and lists those that there are. */
#pragma once

#include <glib.h>

#include "model/event_spec.h"

#define EVENTS_MAX 16

/* Cuts a list at the commas that are outside PMU/…/, and drops spaces and empty items. */
GStrv event_names_split(const char *list);

/* Takes one of perf's generic names, a raw code (r01c2), a name from sysfs or libpfm4, or
 * PMU/TERMS/. The error for an unknown one may also suggest one of `others`, which may be NULL. */
bool event_names_resolve(const char *sys_root, const char *name, const char *const *others,
                         struct event_spec *spec, GError **error);

/* Cuts :u, :k or :uk off a name, and gives ":u", ":k" or "". */
const char *event_names_take_levels(char *name);

/* Appends to struct event_spec, unless it is there. CPU time is always sampled, so cpu-clock and
 * task-clock add nothing, and neither does `none`. An event that a formula needs under this name is
 * added even if it is there under another. */
bool event_names_add(GArray *events, const struct event_spec *spec, bool needs_name,
                     GError **error);

/* All three for a list, with the PMUs of /sys. Returns struct event_spec. */
GArray *event_names_parse(const char *list, GError **error);

/* The kind is generic, sysfs, uncore or libpfm4. */
typedef void event_names_visit(void *data, const char *kind, const char *name,
                               const char *description);

/* Calls back once for each event. Returns whether libpfm4 knows this CPU. */
bool event_names_list(const char *sys_root, event_names_visit *visit, void *data);
