/* Gives each clock sample its callers, as a stack that equal ones share. A sample that needs a file
 * which is still being loaded is copied, and gets a stand-in. All of it is for one thread. */
#pragma once

#include "collect/capture.h"
#include "symbols/binaries.h"

/* For all the copies together. Beyond it, a sample keeps the frames that could be found at once. */
#define STACKS_WAITING_MAX_BYTES ((size_t)64 << 20)

struct stacks;

/* Neither a sample nor a file is waited for any longer than patience_ns. */
struct stacks *stacks_new(struct binaries *binaries, int64_t patience_ns);
void stacks_free(struct stacks *stacks);

struct code_sink stacks_sink(struct stacks *stacks);

/* Goes on with the samples that wait. Returns whether any is left. */
bool stacks_resume(struct stacks *stacks);

/* Replaces the window's stand-ins. False if some of its samples still wait. */
bool stacks_settle(struct stacks *stacks, struct window *window);
