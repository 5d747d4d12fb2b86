/* What the views of the agents' totals share: sites, peers and sizes, and why there are none. */
#pragma once

#include "query/groups.h"
#include "query/scan.h"

/* The first columns of their facts. */
#define TOTALS_COLUMNS "series, site, peer, size_class"
enum {
    TOTAL_SERIES,
    TOTAL_SITE,
    TOTAL_PEER,
    TOTAL_SIZE_CLASS,
    TOTAL_AMOUNTS
};

/* Whether the request has site, peer or size. */
bool totals_are_detailed(const struct reading *reading);

/* Adds the row's site, peer and size to a key. False if one of them is not selected. */
bool totals_add_detail(struct reading *reading, const struct scan *scan, struct group_key *key);

/* After losses_report(): notes the selected processes that were sampled in MPI or OpenSHMEM and
 * have no wrapped call of either. If there are none and `lacks_calls`, it says how to get some. */
void totals_note_unwrapped(struct reading *reading, bool lacks_calls);
