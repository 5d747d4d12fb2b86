/* Builds all of the engine's SQL from the declarations. What a user typed is only ever bound. */
#pragma once

#include "query/reading.h"

/* A table with tiers, and what to read from it. */
struct facts {
    const char *table, *columns;
    const char *condition; /* may be NULL */
    int64_t finest_s;
    bool has_functions;       /* and so starts at a tier's functions_from_s */
    int64_t counters_up_to_s; /* the coarsest tier that has counters, or 0 if all do */
    bool has_details;         /* sites, peers or sizes, which also start at functions_from_s */
};

/* For :step, :from and :to: time_s, then the columns. */
sqlite3_stmt *statement_facts(struct reading *reading, const struct facts *facts);

/* For :id: two numbers that the catalog's rows refer to, whether the row is selected and visible,
 * then the catalog's dimensions in the order of by=. */
enum {
    ENTRY_OWNER,
    ENTRY_DETAIL,
    ENTRY_SELECTED,
    ENTRY_VALUES
};
sqlite3_stmt *statement_entry(struct reading *reading, enum catalog_kind catalog);

/* The visible stays of jobs that pass these filters. */
enum {
    STAY_ID,
    STAY_NODE,
    STAY_NAME,
    STAY_ATTEMPT,
    STAY_KIND,
    STAY_USER,
    STAY_ACCOUNT,
    STAY_START_NS,
    STAY_END_NS,
};
sqlite3_stmt *statement_stays(struct reading *reading, GPtrArray *const filters[DIMENSIONS]);

enum {
    PLACE_FUNCTION,
    PLACE_NAME,
    PLACE_MODULE,
    PLACE_MODULE_PATH,
    PLACE_BUILD_ID,
    PLACE_OFFSET_BYTES,
    PLACE_SOURCE_PATH,
    PLACE_LINE,
    PLACE_INLINED,
};

enum fixed_statement {
    STATEMENT_TIERS, /* step_s, kept_from_s, closed_until_s, functions_from_s */
    STATEMENT_FUNCTIONS_HELD,
    STATEMENT_FIRST_OBSERVED,  /* for :step and :from: time_s, span_ns */
    STATEMENT_LAST_OBSERVED,   /* the same */
    STATEMENT_SERIES,          /* for :id: process, thread, path */
    STATEMENT_NODE_NAME,       /* for :id */
    STATEMENT_DOMAIN,          /* for :id: name, resolution_uj */
    STATEMENT_EVENT_NAME,      /* for :id */
    STATEMENT_FORMULAS,        /* the newest first: node, name, formula */
    STATEMENT_MISSING_SOURCES, /* node, name, detail */
    STATEMENT_TREE,            /* for the hour :from and the node :id: first_frame, packed */
    STATEMENT_PLACE,           /* for the location :id, always one row: PLACE_FUNCTION and so on */
    STATEMENT_JOB_PROCESSES,   /* for the stay :id, the visible ones, oldest first: id, app, rank */
    /* For :from and :to in ns: processes that were sampled in it, and have no wrapped call. */
    STATEMENT_UNWRAPPED_MPI,
    STATEMENT_UNWRAPPED_SHMEM,
};
sqlite3_stmt *statement_fixed(struct reading *reading, enum fixed_statement which);
