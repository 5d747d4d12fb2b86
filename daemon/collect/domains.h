/* Knows from the domains' names what each covers, and so which may be added up.
 *
 *   node                           everything; node/cpu and node/memory are parts of it
 *   module-N                       a Grace socket with its memory and its GPU
 *   package-N, package-N-die-M     with parts such as /core; its /dram lies outside it
 *   gpu-N                          a GPU with its memory
 *
 * Any other, such as psys, has an unknown extent. */
#pragma once

#include "collect/meter_source.h"

/* The one of `meters` (struct meter *) that already measures what this name stands for, or NULL. */
const struct meter *domains_find_twin(const GPtrArray *meters, const char *name);

/* Fills in the domains of `meters` from index `first` on. The earlier ones stay as they are, so
 * one that comes late is in the total only if it overlaps nothing that is. */
void domains_relate(GPtrArray *meters, guint first, const struct meter_site *site);

/* More than this is a fault of the meter. */
double domains_max_w(const struct domain *domain);
/* Whether it can truly draw nothing, as integrated graphics do. */
bool domains_may_rest(const struct domain *domain);
