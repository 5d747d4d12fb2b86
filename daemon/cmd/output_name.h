/* The name of the file that `phasor run` writes. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define OUTPUT_NAME_DEFAULT "phasor-%h-%p.db"

/* Replaces %h, %r, %p and %%. */
char *output_name_expand(const char *pattern, const char *host, int32_t rank, uint32_t pid,
                         GError **error);

/* The rank that a launcher gave this process, or 0. */
int32_t output_name_own_rank(void);
