/* Writes an answer as JSON, CSV or a table. The answer may have come from anywhere. */
#pragma once

#include <jansson.h>

#include "model/error.h"

struct format {
    const char *name, *media_type;
    bool has_notes;
    void (*write)(GString *out, const json_t *answer);
    bool has_places; /* it keeps stacks apart that differ only in addresses and lines */
};

enum {
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_TABLE,
    FORMATS
};
extern const struct format formats[FORMATS];

const struct format *format_find(const char *name, GError **error);

/* Appends any bytes, with escapes for whatever a terminal would act on. */
void format_append_printable(GString *out, const char *text);

/* The parts of a table. Text is cut at max_width characters unless that is 0. */
void format_append_rows(GString *out, const json_t *answer, const char *indent, size_t max_width);
void format_append_notes(GString *out, const json_t *notes);
