/* Conversions between the units that names end in, and rounding to a step. */
#pragma once

#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define UJ_PER_J INT64_C(1000000)

/* For times that are not negative. */
static inline int64_t round_down(int64_t time, int64_t step)
{
    return time - time % step;
}

static inline int64_t round_up(int64_t time, int64_t step)
{
    return round_down(time + step - 1, step);
}
