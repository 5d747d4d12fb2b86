/* Finds the wrappers that fit a runtime, among the manifests beside each preloaded library. */
#pragma once

#include <limits.h>

#include "objects.h"

/* Writes their path, and returns whether there are any. */
bool manifests_choose(const struct objects *objects, const char *kind, const struct object *runtime,
                      char library[static PATH_MAX]);
