#include "collect/meter.h"

#include "model/units.h"

/* A real counter can wrap twice in some minutes, which no reading shows. */
#define SILENCE_MAX_NS (60 * NS_PER_S)
/* A fall that would mean more than this as a wrap is a reset. */
#define POWER_MAX_W 5000
/* Some meters move only ten times a second. */
#define UPDATE_NS (NS_PER_S / 4)

bool meter_add_reading(struct meter *meter, uint64_t count_uj, uint64_t time_ns)
{
    bool is_first = !meter->counted_ns;
    int64_t span_ns = time_ns - meter->counted_ns;
    bool is_usable = !is_first && span_ns <= SILENCE_MAX_NS;
    uint64_t step_uj = count_uj - meter->count_uj;

    /* A package always draws power, so its meter has not moved yet; the next step covers this. */
    if (!is_first && !step_uj && meter->pending.domain->in_total)
        return span_ns < UPDATE_NS;
    if (count_uj < meter->count_uj) {
        step_uj += meter->range_uj;
        is_usable &= meter->range_uj >= meter->count_uj &&
                     step_uj <= (double)POWER_MAX_W * UJ_PER_J * (span_ns + UPDATE_NS) / NS_PER_S;
    }
    if (is_usable) {
        meter->pending.start_ns =
            time_ns - span_ns - (meter->pending.end_ns - meter->pending.start_ns);
        meter->pending.end_ns = time_ns;
        meter->pending.energy_uj += step_uj;
    }
    meter->count_uj = count_uj;
    meter->counted_ns = time_ns;
    return is_usable || is_first;
}
