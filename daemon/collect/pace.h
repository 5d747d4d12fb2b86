/* Decides in which windows a process's wrapped calls are read. A user who has very many growing
 * totals has them read less often, so that the store keeps up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PACE_TOTALS_PER_WINDOW 8192
/* A process with no more than these is always read. */
#define PACE_FEW_TOTALS 32
#define PACE_LONGEST_GAP_WINDOWS 60

/* One process's; it starts as zeros. */
struct pace {
    uint32_t totals; /* how many had grown at its last reading */
    uint32_t unread_windows;
};

/* Once a window. user_totals is the sum of `totals` over its user's processes. `turn` grows by one
 * each window and differs between processes, so that each window has a like share of them. */
bool pace_is_due(struct pace *pace, uint64_t user_totals, uint64_t turn);

/* After a reading. A process that has ended has no totals. */
void pace_note_reading(struct pace *pace, uint64_t *user_totals, uint32_t totals);
