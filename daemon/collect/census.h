/* Finds the processes that were there before the collector. It may wait for /proc. */
#pragma once

#include "collect/tasks.h"

/* Every process. Those in the resumption go on under their rows, and the ancestors of daemon_pid
 * are marked. */
void census_take(struct tasks *tasks, struct opener *opener, const struct resumption *resumption,
                 uint32_t daemon_pid);

/* Notes the ones that were forked after the census and before sampling began. */
void census_add_latecomers(struct tasks *tasks, struct opener *opener);

/* One child of ours, which has not called exec yet. */
void census_take_child(struct tasks *tasks, struct opener *opener, uint32_t pid);
