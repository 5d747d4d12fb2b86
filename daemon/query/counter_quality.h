/* Says how much of an answer's CPU time each counter saw. */
#pragma once

#include "query/reading.h"

/* Sets `counters` in `quality`, with notes, once the rows have been summed. For `given` and
 * `missing` see coverage.h. */
void counter_quality_report(struct reading *reading, uint64_t given, uint64_t missing);
