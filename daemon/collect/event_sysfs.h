/* The events that the kernel's PMU drivers describe in sysfs, and perf's PMU/TERMS/ form. */
#pragma once

#include <glib.h>

#include "model/event_spec.h"

/* An event on one instance of a PMU. */
struct sysfs_event {
    struct event_spec spec;
    bool is_named;     /* by name= */
    char cpumask[256]; /* for a PMU outside the cores, a CPU of each part that it counts */
    double scale;      /* of one count, in the unit */
    char unit[32];
};

/* Takes PMU/TERM,…/, where a term is an event that sysfs names, FIELD=VALUE, FIELD, or name=COLUMN.
 * Returns struct sysfs_event: one for PMU itself, or else for each of PMU_0, PMU_1 and so on. */
GArray *event_sysfs_resolve(const char *sys_root, const char *text, GError **error);

struct sysfs_name {
    char *name;  /* PMU/EVENT/, with all instances of a PMU outside the cores as one */
    char *terms; /* what it stands for */
    bool is_core, is_uncore;
};

/* Returns struct sysfs_name, sorted by PMU and event. */
GArray *event_sysfs_list(const char *sys_root);
