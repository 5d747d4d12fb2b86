/* Locates the frames of the windows' code rows and sums those that agree, over up to ten seconds.
 */
#pragma once

#include "symbols/binaries.h"

#define FUNCTIONS_STEP_S 10

struct functions;

/* Sums of at most prompt_rows rows are not held back to the end of their ten seconds. */
struct functions *functions_new(struct binaries *binaries, unsigned prompt_rows);
void functions_free(struct functions *functions);

/* Takes the window's code rows, and puts the sums that are due in their place. A row whose file is
 * still being loaded joins a later window. The last window gets everything. */
void functions_take(struct functions *functions, struct window *window, bool is_last);
