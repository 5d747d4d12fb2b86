/* Says in `quality` which meters gave nothing, for how long and why. */
#pragma once

#include "query/reading.h"

/* It does nothing for an answer without energy. */
void meter_gaps_report(struct reading *reading);
