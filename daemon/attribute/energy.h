/* Splits what the meters measured into idle, attributed and other, and shares it by CPU time. */
#pragma once

#include "model/batch.h"

/* The idle power learned for each domain. */
GHashTable *energy_fits_new(void);

/* Adds the window's energy rows, and charges its code rows. Their sum is exactly what the domains
 * that are in_total have as attributed. */
void energy_split(GHashTable *fits, struct batch *batch);
