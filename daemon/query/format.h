/* Writes an answer in one of the formats. The answer may have come from anywhere. */
#pragma once

#include <jansson.h>

#include "model/error.h"

struct profile;

struct format {
    const char *name, *media_type;
    void (*write)(GString *out, const json_t *answer);
    /* For a format of other tools: makes the answer's "profile", in place of its rows. */
    void (*write_profile)(GString *out, const struct profile *profile);
    bool has_notes;
    bool has_places; /* it keeps stacks apart that differ only in addresses and lines */
};

enum {
    FORMAT_JSON,
    FORMAT_CSV,
    FORMAT_TABLE,
    FORMAT_FOLDED,
    FORMAT_PPROF,
    FORMATS
};
extern const struct format formats[FORMATS];

const struct format *format_find(const char *name, GError **error);

/* Appends any bytes, with escapes for whatever a terminal would act on. */
void format_append_printable(GString *out, const char *text);

/* The parts of a table. Text is cut at max_width characters unless that is 0. */
void format_append_rows(GString *out, const json_t *answer, const char *indent, size_t max_width);
void format_append_notes(GString *out, const json_t *notes);
