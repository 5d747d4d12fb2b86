#include "collect/pace.h"

#include <glib.h>

bool pace_is_due(struct pace *pace, uint64_t user_totals, uint64_t turn)
{
    uint64_t gap = MIN(user_totals / PACE_TOTALS_PER_WINDOW + 1, PACE_LONGEST_GAP_WINDOWS);

    return pace->totals <= PACE_FEW_TOTALS || ++pace->unread_windows >= gap || turn % gap == 0;
}

void pace_note_reading(struct pace *pace, uint64_t *user_totals, uint32_t totals)
{
    *user_totals = *user_totals - pace->totals + totals;
    *pace = (struct pace){ totals };
}
