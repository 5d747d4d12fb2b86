/* The short report that `phasor run` prints: what its file's views say, on one screen. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

bool summary_print(const char *store_path, FILE *out, GError **error);
