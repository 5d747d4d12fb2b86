/* Measures the straight line from the cycle counter to CLOCK_MONOTONIC_RAW. */
#include "collect/agent_clock.h"

#include <math.h>

#include "model/units.h"

/* Points are good to some 20 ns, so over this span the rate is good to 1 in 10,000. */
#define SHORTEST_BASE_NS (200 * NS_PER_US)
#define TRIES 5

/* A point this far from the line means that the counter jumped, as in a suspend or a migration. */
#define JUMP_NS (20 * NS_PER_US)
#define JUMP_SHARE 0.002

/* The try that was interrupted least. */
static struct agent_clock_point read_point(void)
{
    struct agent_clock_point best = { 0 };
    uint64_t best_gap_ticks = UINT64_MAX;

    for (int i = 0; i < TRIES; i++) {
        uint64_t before_ticks = ticks_now_in_order(TICKS_COUNTER);
        uint64_t time_ns = ticks_nanoseconds();
        uint64_t gap_ticks = ticks_now_in_order(TICKS_COUNTER) - before_ticks;

        if (gap_ticks < best_gap_ticks) {
            best = (struct agent_clock_point){ before_ticks + gap_ticks / 2, time_ns };
            best_gap_ticks = gap_ticks;
        }
    }
    return best;
}

static bool has_jumped(const struct agent_clock *clock, struct agent_clock_point point)
{
    double passed_ns = (double)(point.time_ns - clock->latest.time_ns);
    double counted_ns = (double)(int64_t)(point.ticks - clock->latest.ticks) * clock->ns_per_tick;

    return clock->ns_per_tick > 0 &&
           fabs(counted_ns - passed_ns) > JUMP_NS + JUMP_SHARE * passed_ns;
}

void agent_clock_observe(struct agent_clock *clock, struct agent_clock_point point)
{
    if (clock->first.time_ns == 0 || point.ticks <= clock->first.ticks || has_jumped(clock, point))
        clock->first = point;
    clock->latest = point;

    uint64_t base_ns = point.time_ns - clock->first.time_ns;
    if (base_ns >= SHORTEST_BASE_NS)
        clock->ns_per_tick = (double)base_ns / (double)(point.ticks - clock->first.ticks);
}

struct agent_clock *agent_clock_new(void)
{
    struct agent_clock *clock = g_new0(struct agent_clock, 1);

    while (clock->ns_per_tick == 0)
        agent_clock_update(clock);
    return clock;
}

void agent_clock_update(struct agent_clock *clock)
{
    agent_clock_observe(clock, read_point());
}

void agent_clock_free(struct agent_clock *clock)
{
    g_free(clock);
}

/* Holds a value to what an int64_t can take. */
static int64_t saturated(double value)
{
    return (int64_t)CLAMP(value, -0x1p62, 0x1p62);
}

uint64_t agent_clock_ticks_at(const struct agent_clock *clock, enum ticks_source source,
                              uint64_t time_ns)
{
    if (source == TICKS_NANOSECONDS)
        return time_ns;
    int64_t ahead_ticks =
        saturated((double)(int64_t)(time_ns - clock->latest.time_ns) / clock->ns_per_tick);

    if (ahead_ticks < 0 && (uint64_t)-ahead_ticks > clock->latest.ticks)
        return 0;
    return clock->latest.ticks + ahead_ticks;
}

uint64_t agent_clock_span_ns(const struct agent_clock *clock, enum ticks_source source,
                             uint64_t span_ticks)
{
    if (source == TICKS_NANOSECONDS)
        return span_ticks;
    return saturated((double)span_ticks * clock->ns_per_tick + 0.5);
}
