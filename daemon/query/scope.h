/* Settles the time and the nodes that a query is about, and the windows to read for them. */
#pragma once

#include "query/plan.h"
#include "query/statements.h"

struct scope {
    GArray *tiers;
    struct plan plan;
    bool has_steps; /* by=time */
    /* The windows that the store holds, and the moment that a collector last ran. */
    int64_t first_s, end_s, latest_ns;
    /* The time in which a collector should have run for the answer to be whole. */
    int64_t wanted_from_ns, wanted_to_ns;
    GHashTable *job_nodes; /* the ids of the nodes of job=, or NULL */
};

/* The time of one stay, from statement_stays(). One that still runs ends at G_MAXINT64. */
void scope_stay_span(sqlite3_stmt *stay, int64_t *start_ns, int64_t *end_ns);

/* Sets reading->scope, and the range and step in `quality`. The facts are the view's own. */
void scope_read(struct reading *reading, const struct facts *facts);
void scope_free(struct scope *scope);

bool scope_has_node(struct reading *reading, int64_t node);
