/* The binary that a device, inode and path stood for when last opened. Any thread may call these,
 * and none waits. */
#pragma once

#include <sys/stat.h>

#include "symbols/binary.h"

struct sightings;

struct sightings *sightings_new(void);
void sightings_free(struct sightings *sightings);

void sightings_add(struct sightings *sightings, const struct mapping *mapping,
                   struct binary *binary, const struct stat *status);

/* Returns a reference if the file was opened since the mapping was made, and had not changed in
 * between. A little earlier will do for an old file of root's, or as a last resort. */
struct binary *sightings_find(struct sightings *sightings, struct mapping *mapping,
                              bool is_last_resort);

void sightings_trim(struct sightings *sightings, int64_t now_ns);
