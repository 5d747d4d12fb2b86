/* The views, their dimensions and their measures, declared once. Parsing, SQL, help, output and
 * the OpenAPI description all walk these tables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How a value is held. Answers give seconds, joules and RFC 3339. */
enum value_type {
    TYPE_TEXT,
    TYPE_INTEGER,
    TYPE_BOOLEAN,
    TYPE_REAL,
    TYPE_DURATION_NS,
    TYPE_ENERGY_UJ,
    TYPE_TIME_NS,
    TYPE_STACK,
};

struct column {
    const char *name;
    enum value_type type;
    const char *summary;
};

/* What a measured row refers to by number. */
enum catalog_kind {
    CATALOG_NODE,
    CATALOG_PROCESS,
    CATALOG_THREAD,
    CATALOG_PATH,
    CATALOG_STATE, /* by the id of a series */
    CATALOG_FUNCTION,
    CATALOG_LOCATION,
    CATALOG_SITE,
    CATALOG_PEER,
    CATALOG_SIZE, /* by class */
    CATALOG_CPU,
    CATALOG_GPU,
    CATALOG_DOMAIN,
    CATALOGS,
    CATALOG_NONE = CATALOGS,
};

enum dimension_id {
    DIMENSION_NODE,
    DIMENSION_USER,
    DIMENSION_ACCOUNT,
    DIMENSION_JOB,
    DIMENSION_ATTEMPT,
    DIMENSION_KIND,
    DIMENSION_JOB_USER,
    DIMENSION_JOB_APP,
    DIMENSION_JOB_STEP,
    DIMENSION_APP,
    DIMENSION_PID,
    DIMENSION_RANK,
    DIMENSION_THREAD,
    DIMENSION_CPU,
    DIMENSION_GPU,
    DIMENSION_PHASE,
    DIMENSION_REGION,
    DIMENSION_PATH,
    DIMENSION_WITHIN,
    DIMENSION_SITE,
    DIMENSION_PEER,
    DIMENSION_SIZE,
    DIMENSION_SIZE_MAX,
    DIMENSION_INFERRED,
    DIMENSION_STATE,
    DIMENSION_MODULE,
    DIMENSION_FUNCTION,
    DIMENSION_FRAME_FUNCTION,
    DIMENSION_LINE,
    DIMENSION_FILE,
    DIMENSION_STACK,
    DIMENSION_COMPLETE,
    DIMENSION_DOMAIN,
    DIMENSION_TIME,
    DIMENSIONS
};

#define DIMENSION_BIT(id) (UINT64_C(1) << (id))

struct dimension {
    struct column column;
    enum catalog_kind catalog;
    /* Its value, over the catalog's tables in statements.c. NULL if it is only a filter. */
    const char *sql;
    /* Its filter, where that is not "sql IN ($)". $ stands for the bound values. */
    const char *match;
    /* All the values that a filter may have, where they are few. */
    const char *const *choices;
    size_t choice_count;
};

struct reading;

struct view {
    const char *name, *summary;
    uint64_t groups, filters; /* the dimensions that by= takes, and those that filter */
    const char *default_by;
    const char *default_sort;
    const struct column *measures;
    size_t measure_count;
    void (*fill)(struct reading *reading);
};

extern const struct dimension dimensions[DIMENSIONS];
/* Ends with NULL. */
extern const struct view *const views[];
/* Each is declared beside the code that fills it. */
extern const struct view view_usage, view_phases, view_stacks, view_traffic, view_energy,
    view_memory, view_jobs;

#define DIMENSIONS_OF_PHASES                                                                       \
    (DIMENSION_BIT(DIMENSION_NODE) | DIMENSION_BIT(DIMENSION_USER) |                               \
     DIMENSION_BIT(DIMENSION_ACCOUNT) | DIMENSION_BIT(DIMENSION_JOB) |                             \
     DIMENSION_BIT(DIMENSION_ATTEMPT) | DIMENSION_BIT(DIMENSION_JOB_STEP) |                        \
     DIMENSION_BIT(DIMENSION_APP) | DIMENSION_BIT(DIMENSION_PID) | DIMENSION_BIT(DIMENSION_RANK) | \
     DIMENSION_BIT(DIMENSION_THREAD) | DIMENSION_BIT(DIMENSION_PHASE) |                            \
     DIMENSION_BIT(DIMENSION_REGION) | DIMENSION_BIT(DIMENSION_PATH))

#define DIMENSIONS_OF_TOTALS                                                                       \
    (DIMENSIONS_OF_PHASES | DIMENSION_BIT(DIMENSION_SITE) | DIMENSION_BIT(DIMENSION_PEER) |        \
     DIMENSION_BIT(DIMENSION_SIZE))

#define DIMENSIONS_OF_SAMPLES                                                                      \
    (DIMENSIONS_OF_PHASES | DIMENSION_BIT(DIMENSION_INFERRED) | DIMENSION_BIT(DIMENSION_STATE) |   \
     DIMENSION_BIT(DIMENSION_CPU) | DIMENSION_BIT(DIMENSION_MODULE) | DIMENSIONS_OF_SOURCE)

#define DIMENSIONS_OF_SOURCE (DIMENSION_BIT(DIMENSION_LINE) | DIMENSION_BIT(DIMENSION_FILE))

/* In `stacks` these are about any frame of a stack. */
#define DIMENSIONS_OF_FRAMES                                                                       \
    (DIMENSION_BIT(DIMENSION_MODULE) | DIMENSION_BIT(DIMENSION_FRAME_FUNCTION) |                   \
     DIMENSIONS_OF_SOURCE)

/* The id in CATALOG_FUNCTION of time that has no frame at all. */
#define FUNCTION_UNSAMPLED (-1)

#define FRAME_NAME_SQL                                                                             \
    "coalesce(f.name, CASE WHEN f.offset_bytes <> -1 THEN printf('%s+0x%x', m.name, "              \
    "f.offset_bytes)"                                                                              \
    " WHEN m.name LIKE '[%' THEN m.name ELSE '[' || m.name || ']' END, '[unknown]')"
