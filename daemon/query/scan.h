/* Walks the rows of one table over a plan, in the order of its primary key. */
#pragma once

#include "query/plan.h"
#include "query/statements.h"

struct scan {
    struct reading *reading;
    sqlite3_stmt *statement;
    int64_t finest_s;
    const struct plan *plan;
    size_t next_segment;
    const struct segment *segment; /* NULL between segments */
    /* The plan's window that the row lies in. */
    int64_t window_s;
    /* The row's own window. */
    int64_t time_s, step_s;
};

void scan_start(struct scan *scan, struct reading *reading, const struct facts *facts,
                const struct plan *plan);
/* Starts a finished scan again, over another plan. */
void scan_restart(struct scan *scan, const struct plan *plan);
bool scan_next(struct scan *scan);
void scan_clear(struct scan *scan);

typedef struct scan Scan;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, scan_clear)

/* Columns count from 0 in the order of struct facts. */
static inline int64_t scan_integer(const struct scan *scan, int column)
{
    return sqlite3_column_int64(scan->statement, column + 1);
}

static inline const char *scan_text(const struct scan *scan, int column)
{
    return reading_text(scan->reading, scan->statement, column + 1);
}

static inline const void *scan_blob(const struct scan *scan, int column, size_t *size_bytes)
{
    const void *blob = sqlite3_column_blob(scan->statement, column + 1);

    *size_bytes = sqlite3_column_bytes(scan->statement, column + 1);
    return blob;
}

/* The last of the columns. */
static inline int64_t scan_last_integer(const struct scan *scan)
{
    return sqlite3_column_int64(scan->statement, sqlite3_column_count(scan->statement) - 1);
}

/* A column of nanoseconds within the row's window. Clock steps can stretch one a little. */
int64_t scan_span_ns(const struct scan *scan, int column);
/* How much of the row's window lies in a range. */
int64_t scan_overlap_ns(const struct scan *scan, int64_t from_ns, int64_t to_ns);
