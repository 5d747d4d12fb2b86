/* What the sources share whose meters are files below the sys root. */
#pragma once

#include "collect/meter_source.h"

#define METER_TEXT_BYTES 64

/* The text of DIR/NAME without the space around it; NULL if there is none. */
char *meter_file_text(const struct meter_site *site, const char *dir, const char *name);
uint64_t meter_file_number(const struct meter_site *site, const char *dir, const char *name,
                           uint64_t otherwise);
bool meter_file_exists(const struct meter_site *site, const char *dir, const char *name);
/* The names in a directory that match, with 2 before 10. */
GPtrArray *meter_file_list(const struct meter_site *site, const char *dir, const char *pattern);
/* Changes when the names in a directory do. */
uint64_t meter_file_hash_names(const struct meter_site *site, const char *dir);

/* Returns a descriptor, through the opener if the file is root's; or a negative errno. */
int meter_file_open_path(struct meter_site *site, const char *path);
/* Reads the number that the file starts with, and keeps what follows it in `rest`. `has_newline`
 * remembers how the file ends, by which one that is half written is known. */
int meter_file_read_line(int fd, bool *has_newline, uint64_t *value, char rest[METER_TEXT_BYTES]);

/* A source's functions, for a meter whose `where` holds one number. */
int meter_file_open(struct meter *meter, struct meter_site *site);
int meter_file_read(struct meter *meter, struct meter_reading *reading);
void meter_file_close(struct meter *meter);
