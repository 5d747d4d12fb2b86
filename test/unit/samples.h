/* ELF files that a script builds for a test, whole or damaged. */
#pragma once

#include <glib.h>

/* Runs the script in a new folder, and gives its status. */
int samples_make(const char *script);
/* A cmocka fixture. */
int samples_remove(void **state);

/* For the caller to free. */
char *samples_path(const char *name);
GString *samples_read(const char *name);

/* A descriptor of a file with these bytes. */
int samples_file_of(const char *bytes, size_t size_bytes);

/* Overwrites a few bytes, starting no more than 8 before the end of the file. */
void samples_damage_at(GString *file, size_t offset_bytes, GRand *random);
