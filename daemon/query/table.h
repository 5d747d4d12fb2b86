/* The rows of an answer, until they are sorted, cut and turned into JSON. */
#pragma once

#include "query/reading.h"

/* All zeros is null. It has no padding, so equal values have equal bytes. */
struct value {
    int64_t is_set;
    union {
        int64_t integer;
        double real;
        const char *text;
        const struct call *stack;
    };
};

static inline struct value value_if(bool is_set, int64_t integer)
{
    return (struct value){ .is_set = is_set, .integer = is_set ? integer : 0 };
}

static inline struct value value_integer(int64_t integer)
{
    return value_if(true, integer);
}

static inline struct value value_real(double real)
{
    return (struct value){ .is_set = true, .real = real };
}

static inline struct value value_text(const char *text)
{
    return (struct value){ .is_set = text != NULL, .text = text };
}

static inline struct value value_stack(const struct call *stack)
{
    return (struct value){ .is_set = stack != NULL, .stack = stack };
}

json_t *value_to_json(struct value value, enum value_type type);

/* Starts with the columns of by=. */
struct table *table_new(const struct request *request);
void table_free(struct table *table);

/* Before the first row. */
void table_add_columns(struct table *table, const struct column *columns, size_t count);
/* Gives the row's values, all null, which may be written until the next call. */
struct value *table_add_row(struct table *table);

/* Fails the reading if an answer's stacks may not take this much. */
void table_check_size(struct reading *reading, size_t size_bytes);

/* Sets "columns" and "rows", or "profile", in the answer, and quality.truncated. */
void table_finish(struct reading *reading, json_t *answer);
