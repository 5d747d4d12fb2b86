/* Locates the sites of the windows' totals. For the thread that writes the store. */
#pragma once

#include "symbols/binaries.h"

struct sites;

struct sites *sites_new(struct binaries *binaries);
void sites_free(struct sites *sites);

/* A site whose file is still being read joins the `sites` of a later window, and its totals stay
 * where they are. The last window gets everything. Returns whether any is still awaited. */
bool sites_take(struct sites *sites, struct window *window, bool is_last);
