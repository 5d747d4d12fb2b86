/* Which package and die each CPU is in, by the tree below the sys root. */
#pragma once

#include "collect/meter_source.h"

#define TOPOLOGY_ANY (-1)

struct cpu_place {
    uint16_t cpu;
    int package, die; /* as they are numbered in the names of domains */
};

/* Returns a struct cpu_place for each CPU that has one; an offline CPU has none. */
GArray *topology_read(const struct meter_site *site);

/* Returns the CPUs (uint16_t) of a package or of one of its dies, or NULL if none is known. */
GArray *topology_cpus(const GArray *topology, int package, int die);
