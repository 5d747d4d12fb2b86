/* Sets the variables by which a command, and all that it starts, load the wrappers. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* In a set of wrappers: all those that fit the command. */
#define PRELOAD_FITTING (1u << 31)

/* From a list of names to a set of flags that is never empty. */
bool preload_parse(const char *list, unsigned *chosen, GError **error);

/* Changes our own environment, and warns on standard error of what will not be wrapped. */
bool preload_prepare(unsigned chosen, char *const *command, GError **error);

/* The names of the wrappers that are installed. */
GPtrArray *preload_list(GError **error);
