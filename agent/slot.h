/* Hands areas to threads and takes them back, without a lock. */
#pragma once

#include "layout.h"

#pragma GCC visibility push(hidden)

/* Gives the calling thread an area, which it owns from since_ticks or, if that is later, from the
 * area's release. `had` is a slot that it released, or NULL. Returns NULL if none is to be had. */
struct layout_slot *agent_slot_claim(struct layout_header *header, struct layout_slot *had,
                                     uint64_t since_ticks);

/* The area must have no open phase. */
void agent_slot_release(struct layout_header *header, struct layout_slot *slot, uint64_t now_ticks);

#pragma GCC visibility pop
