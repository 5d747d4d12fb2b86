/* Runs the fixed SQL of schema/. After the first failure every call does nothing, so that a run of
 * them is checked once. */
#pragma once

#include "store/sql.h"

struct statements {
    sqlite3 *db;
    GHashTable *prepared;
    GError *error;
};

/* Takes over the connection. */
void statements_init(struct statements *statements, sqlite3 *db);
void statements_clear(struct statements *statements);

/* Moves a failure into *error, and returns whether there was none. */
bool statements_check(struct statements *statements, GError **error);

struct value {
    enum {
        VALUE_END,
        VALUE_NULL,
        VALUE_INTEGER,
        VALUE_TEXT,
        VALUE_BLOB
    } type;
    int64_t integer;
    const char *text; /* any bytes; stored as valid UTF-8 */
    GBytes *blob;
};

#define VALUES(...) ((const struct value[]){ __VA_ARGS__, { VALUE_END } })

static inline struct value integer(int64_t number)
{
    return (struct value){ VALUE_INTEGER, number };
}

static inline struct value integer_unless(int64_t number, int64_t none)
{
    return (struct value){ number == none ? VALUE_NULL : VALUE_INTEGER, number };
}

static inline struct value text(const char *string)
{
    return (struct value){ string ? VALUE_TEXT : VALUE_NULL, 0, string };
}

static inline struct value text_unless_empty(const char *string)
{
    return text(*string ? string : NULL);
}

static inline struct value blob(GBytes *bytes)
{
    return (struct value){ VALUE_BLOB, .blob = bytes };
}

/* Runs a named statement of write.sql, resume.sql or size.sql, and calls back for each row.
 * values and take_row may be NULL. */
void statements_each(struct statements *statements, const char *name, const struct value *values,
                     void (*take_row)(sqlite3_stmt *row, void *data), void *data);

/* The same; gives the first column of its first row, or -1. */
int64_t statements_run(struct statements *statements, const char *name, const struct value *values);

/* Runs every statement of a file. */
void statements_run_file(struct statements *statements, const char *file,
                         const struct value *values);
