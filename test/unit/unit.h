/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <glib.h>

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("“%s” lacks “%s”", text, part);                                               \
    } while (0)

#define assert_near(value, expected, tolerance)                                                    \
    do {                                                                                           \
        double off_by = (double)(value) - (double)(expected);                                      \
        if (!(ABS(off_by) <= (tolerance)))                                                         \
            fail_msg("%s is %g, not %g", #value, (double)(value), (double)(expected));             \
    } while (0)
