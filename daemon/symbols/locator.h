/* Turns places in one file into locations, each of which it makes once. For one thread at a time.
 */
#pragma once

#include "model/stack.h"
#include "symbols/debug_info.h"
#include "symbols/image.h"

struct locator;

/* Both must outlast it. As the share runs out it gives only functions, and then nothing new. */
struct locator *locator_new(struct image *image, struct share *share);
/* Accepts NULL. */
void locator_free(struct locator *locator);

/* `info` may be NULL. Where it has no line, a function has one location for all of its addresses
 * but those that are asked for exactly. The result lasts as long as the locator. */
const struct location *locator_find(struct locator *locator, struct debug_info *info,
                                    uint64_t position, bool is_exact);
