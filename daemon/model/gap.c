#include "model/gap.h"

#define MISSING "is missing from the energy, because "

const struct gap_info gap_infos[GAP_KINDS] = {
    [GAP_RESET] = { "reset", MISSING "the meter was reset" },
    [GAP_SPIKE] = { "spike", MISSING "the meter showed a spike of more power than it can draw" },
    [GAP_STALE] = { "stale", MISSING "the meter's values were stale" },
    [GAP_STUCK] = { "stuck", MISSING "the meter was stuck" },
    [GAP_UNREADABLE] = { "unreadable", MISSING "the meter was unreadable" },
    [GAP_VANISHED] = { "vanished", MISSING "the meter had vanished" },
    [GAP_LATE] = { "late", MISSING "the meter appeared after the run began" },
    [GAP_SLOW] = { "slow", MISSING "the meter was too slow to answer" },
    [GAP_PAUSED] = { "paused", MISSING "`phasor pause` had released the device" },
    [GAP_BORROWED] = { "borrowed",
                       "was borrowed from phasord, which gives one energy reading a second" },
    [GAP_PRORATED] = { "prorated", "is an estimate: at the start and the end, the energy of a "
                                   "longer reading was prorated by time" },
};
