/* Loops over GLib's arrays. `array` is evaluated more than once, and the body must not change its
 * length. */
#pragma once

#include <glib.h>

/* `item` points at each element of a GArray of `type`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, not evaluated. */
#define EACH(type, item, array)                                                                    \
    for (__typeof__(type) *item = (void *)(array)->data,                                           \
                          *item##_end = item ? item + (array)->len : item;                         \
         (item) != item##_end; (item)++)

/* `item` is each pointer to `type` in a GPtrArray. */
#define EACH_POINTER(type, item, array)                                                            \
    for (__typeof__(type) **item##_at = (void *)(array)->pdata, *(item) = NULL;                    \
         item##_at && item##_at != (__typeof__(type) **)(array)->pdata + (array)->len &&           \
         ((item) = *item##_at, 1);                                                                 \
         item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */
