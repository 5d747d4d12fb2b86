/* Turns the ids in measured rows into dimensions. Each id is looked up once, with the request's
 * filters and the owner filter, so that a scan joins nothing. */
#pragma once

#include "query/table.h"

struct entry {
    int64_t id;
    /* A process's node and job, a path's parent and whether it is inferred, or a domain's node and
     * in_total. */
    int64_t owner, detail;
    /* Its struct values for by=; equal ones have one address. NULL if it is not selected. */
    GBytes *label;
};

struct series {
    const struct entry *node, *process, *thread, *path, *state;
    /* For the view, to keep what it worked out from an earlier row. */
    struct group *group;
    bool is_enclosed;
};

struct catalogs *catalogs_new(void);
void catalogs_free(struct catalogs *catalogs);

/* Never NULL: an id that the store lacks is not selected. */
const struct entry *catalog_entry(struct reading *reading, enum catalog_kind kind, int64_t id);

/* NULL unless its node, process, thread, path and state are all selected. */
struct series *catalog_series(struct reading *reading, int64_t id);
