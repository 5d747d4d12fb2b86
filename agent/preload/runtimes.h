/* Decides what a call of an MPI or OpenSHMEM function leads to: wrappers that fit, or the function
 * that the program would have called without preloading. */
#pragma once

#include "objects.h"

/* The scope is the object among whose dependencies the function was found, or NULL if it is global.
 * Returns the wrapper, or else the function. */
void *runtimes_route(const struct objects *objects, const struct object *scope, const char *name,
                     void *function);
