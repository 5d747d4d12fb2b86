/* The clocks that the collector reads. */
#pragma once

#include <time.h>

#include "model/units.h"

/* Gives -1 for the CPU clock of a process that is gone. */
static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;

    return clock_gettime(clock, &now) < 0 ? -1 : now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The time base of perf's records and of the agents. */
static inline uint64_t clock_raw_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC_RAW);
}

static inline uint64_t clock_tick_ns(void)
{
    struct timespec tick;

    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return tick.tv_nsec;
}

/* What the kernel has charged any process so far, its dead threads included. */
static inline int64_t clock_process_cpu_ns(uint32_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) ? -1 : clock_read_ns(clock);
}
