/* Says under `quality` what an answer's energy rests on: the domains, the rules and the fit. */
#pragma once

#include "query/reading.h"

/* After the view's rows are summed. The rules are those of the jobs that it has met, or else of all
 * that the caller may see. `domains` has those that the answer covers, as struct metered. */
void energy_basis_report(struct reading *reading, GHashTable *domains, bool is_of_all_jobs);
