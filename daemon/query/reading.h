/* The state of one query while it reads the store. The first error stays in it and makes every
 * later step do nothing, so only the end needs to check. */
#pragma once

#include "query/query.h"

struct reading {
    sqlite3 *db;
    const struct request *request;
    const struct caller *caller;
    GError *error;
    int64_t deadline_us;
    GStringChunk *texts;

    struct catalogs *catalogs;
    struct places *places;
    struct scope *scope;
    struct coverage *coverage;
    struct derived *derived;
    struct table *table;
    json_t *quality, *notes;
    bool has_inferred;           /* some selected series is in an inferred phase */
    bool lacks_cpu, lacks_lines; /* the request asks for them, and some row or frame has none */
};

/* Both tolerate a failed reading, for which prepare gives NULL. */
sqlite3_stmt *reading_prepare(struct reading *reading, const char *sql);
/* Resets the statement after its last row. */
bool reading_step(struct reading *reading, sqlite3_stmt *statement);

/* Does nothing if the statement lacks the parameter. */
void reading_bind(sqlite3_stmt *statement, const char *name, int64_t value);

/* Valid UTF-8 that lasts as long as the reading, or NULL. Equal texts have one address. */
const char *reading_text(struct reading *reading, sqlite3_stmt *statement, int column);

void reading_fail(struct reading *reading, enum error_code code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Adds to quality.notes, unless it is there already. */
void reading_note(struct reading *reading, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A progress handler for SQLite: non-zero once the query has to end. */
int reading_is_overdue(void *reading);
/* Fails the reading then. */
void reading_check_time(struct reading *reading);

/* Agents report their own totals, so a sum can be made to overflow. */
static inline void add_saturating(int64_t *sum, int64_t amount)
{
    if (__builtin_add_overflow(*sum, amount, sum))
        *sum = amount < 0 ? INT64_MIN : INT64_MAX;
}

/* Multiplying by it spreads the low bits of a key over the high ones. */
#define HASH_ODD UINT64_C(0x9e3779b97f4a7c15)

static inline guint hash_pair(uint64_t first, uint64_t second)
{
    return (first * HASH_ODD + second) * HASH_ODD >> 32;
}

/* A 64-bit id as the key of a direct hash table. */
#define ID_KEY(id) ((gpointer)(intptr_t)(id))
