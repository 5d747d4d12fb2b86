/* Answers a request from a store, showing the caller only what they may see. */
#pragma once

#include <jansson.h>

#include "query/request.h"
#include "store/sql.h"

/* Rows, and threads or domains within them, that one query may sum before any limit= applies. */
#define QUERY_MAX_SUMS 500000
#define QUERY_MAX_JOBS 100000
/* In the trees of one hour, over all nodes: a dozen users at their quota. */
#define QUERY_MAX_FRAMES 16000000
/* In the tree of an answer's stacks before the cut, and their names in the rows that are left. */
#define QUERY_MAX_CALLS 2000000
#define QUERY_MAX_STACKS_MB 128

struct caller {
    bool is_administrator;
    uint32_t uid;
    int64_t time_limit_ms; /* or 0 */
    const int *cancelled;  /* ends the query once it is non-zero; may be NULL */
};

/* Gives { "columns": [...], "rows": [...], "quality": {...} }. In a format for other tools,
 * "profile" has its bytes, in place of the first two. It reads in one transaction, which has ended
 * when it returns. */
json_t *query_answer(sqlite3 *db, const struct request *request, const struct caller *caller,
                     GError **error);

/* The same for whoever can read the file, and so may see all of it. */
json_t *query_answer_as_owner(sqlite3 *db, const struct view *view, const char *const *parameters,
                              GError **error);
