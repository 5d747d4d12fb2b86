/* Sums measured rows by the dimensions of by=. A hash table does it in one pass, where SQLite's
 * GROUP BY would sort every row. */
#pragma once

#include "query/catalog.h"

struct group_key {
    GBytes *labels[CATALOGS];
    int64_t time_s;
    /* Non-zero for a part of a row, such as one thread, whose sums are kept apart. A view may also
     * keep dimensions here that have no catalog. */
    int64_t part[2];
};

struct group {
    struct group_key key;
    /* Which measures were being taken when and where its rows ran; see coverage.h. */
    uint64_t covered;
    int64_t sums[];
};

struct groups {
    struct reading *reading;
    size_t sum_count;
    GHashTable *by_key;
    GPtrArray *all; /* struct group, in order of creation */
    struct group *latest;
};

void groups_init(struct groups *groups, struct reading *reading, size_t sum_count);
void groups_clear(struct groups *groups);

typedef struct groups Groups;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Groups, groups_clear)

/* The key of a row in the plan's window that starts at window_s. The series may be NULL. */
struct group_key groups_key(const struct reading *reading, const struct series *series,
                            int64_t window_s);

/* Makes the group if it is new. Too many fail the reading. */
struct group *groups_find(struct groups *groups, const struct group_key *key);
/* The whole row that a part belongs to. */
struct group *groups_find_whole(struct groups *groups, const struct group *part);

/* Adds a row with the group's dimensions to the table, and gives the values that follow them. */
struct value *groups_add_row(const struct groups *groups, const struct group *group);
