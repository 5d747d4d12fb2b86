/* Gives phases to samples whose thread's transitions were not on record. */
#pragma once

#include "model/batch.h"

/* Deals each thread's unplaced samples out in proportion to its phases' exact self time in the
 * window, and counts them as a loss. Their unplaced ancestors are dealt out in the same way. */
void fallback_place_samples(struct batch *batch);
