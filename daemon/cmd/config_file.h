/* Reads the keys of an INI file, with their line numbers. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct config_entry {
    unsigned line;
    char *key;   /* in lower case, with - between words; NULL for a header */
    char *value; /* without quotes or a comment; any bytes */
};

/* Returns struct config_entry *, each key once. Keys before any header belong to the section.
 * If that is NULL any sections may come, and each header is an entry whose value is its name,
 * spelled as keys are. */
GPtrArray *config_file_parse(const char *text, size_t size_bytes, const char *section,
                             GError **error);
