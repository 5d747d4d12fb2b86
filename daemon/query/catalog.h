/* Turns the ids in measured rows into dimensions. Each id is looked up once, with the request's
 * filters and the owner filter, so that a scan joins nothing. */
#pragma once

#include "query/table.h"

#define DOMAIN_GPU_IN_TOTAL 2

struct entry {
    int64_t id;
    /* A process's node and job, a path's parent and whether it is inferred, or a domain's node and
     * in_total, which is DOMAIN_GPU_IN_TOTAL for a GPU. */
    int64_t owner, detail;
    /* Its struct values for by=; equal ones have one address. NULL if it is not selected. */
    GBytes *label;
    /* The same even then, for functions and locations: a stack is selected by any of its frames. */
    GBytes *values;
};

struct series {
    const struct entry *node, *process, *thread, *path, *state;
    /* For the view, to keep what it worked out from an earlier row. */
    struct group *group;
    bool is_enclosed;
};

struct catalogs *catalogs_new(const struct request *request);
void catalogs_free(struct catalogs *catalogs);

/* Never NULL: an id that the store lacks is not selected. */
const struct entry *catalog_entry(struct reading *reading, enum catalog_kind kind, int64_t id);

/* Whether the request has any of the catalog's dimensions. */
bool catalog_is_used(const struct reading *reading, enum catalog_kind kind);
/* Like catalog_entry(), but one entry stands for all ids of a catalog that is not used. */
const struct entry *catalog_entry_if_used(struct reading *reading, enum catalog_kind kind,
                                          int64_t id);

/* NULL unless its node, process, thread, path and state are all selected. */
struct series *catalog_series(struct reading *reading, int64_t id);
/* Whether it has given a series of the stay with this id, or for 0 one without a job. */
bool catalog_has_met_job(const struct reading *reading, int64_t job);
