/* The rows of the view `stacks`, as the formats for other tools read them. */
#pragma once

#include "query/places.h"
#include "query/table.h"

struct profile {
    struct reading *reading;
    const struct value *values; /* row after row */
    size_t width, row_count;
};

struct profile_label {
    const struct column *column;
    struct value value;
};

struct profile_row {
    const struct call *stack; /* unsampled time has one frame that says so */
    int64_t samples, cpu_ns;
    /* The other dimensions of by=, where they have a value. */
    struct profile_label labels[DIMENSIONS];
    size_t label_count;
};

#define PROFILE_INCOMPLETE "[incomplete]"

void profile_read_row(const struct profile *profile, size_t index, struct profile_row *row);
char *profile_label_text(const struct profile_label *label);

void folded_write(GString *out, const struct profile *profile);
void pprof_write(GString *out, const struct profile *profile);
