/* Converts between an agent's ticks and CLOCK_MONOTONIC_RAW. */
#pragma once

#include "collect/agent_reader.h"
#include "ticks.h"

struct agent_clock_point {
    uint64_t ticks, time_ns;
};

struct agent_clock {
    struct agent_clock_point first, latest; /* the line goes through both */
    double ns_per_tick;                     /* 0 until they are far enough apart */
};

/* What agent_clock_update() does with its reading. */
void agent_clock_observe(struct agent_clock *clock, struct agent_clock_point point);

uint64_t agent_clock_ticks_at(const struct agent_clock *clock, enum ticks_source source,
                              uint64_t time_ns);
uint64_t agent_clock_span_ns(const struct agent_clock *clock, enum ticks_source source,
                             uint64_t span_ticks);
