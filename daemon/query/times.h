/* Times and durations, as users write and read them. */
#pragma once

#include <stdint.h>

#include "model/error.h"
#include "model/units.h"

/* In the year 2242. Nanoseconds up to here fit in 63 bits, with room for any window. */
#define TIME_MAX_S (INT64_C(1) << 33)

/* A number of seconds, or a number and one of s, m, h, d, w. */
bool times_parse_duration(const char *text, int64_t *duration_ns, GError **error);
/* RFC 3339, Unix seconds, "now", or a minus sign and a duration. */
bool times_parse(const char *text, int64_t now_ns, int64_t *time_ns, GError **error);
/* RFC 3339 in UTC, with milliseconds unless they are 0. */
char *times_format(int64_t time_ns);
