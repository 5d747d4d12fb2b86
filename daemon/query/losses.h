/* Counts in `quality` what could not be measured. */
#pragma once

#include "query/reading.h"

typedef bool losses_selector(struct reading *reading, int64_t process, void *data);

/* The nodes' losses, and those of the processes that `selects` accepts; NULL accepts none. */
void losses_report(struct reading *reading, losses_selector *selects, void *data);

/* Accepts the visible processes that pass the request's filters. */
losses_selector losses_of_selected;
