/* Binary search for the place where a condition starts to hold. */
#pragma once

#include <stddef.h>

/* The first `index` below `count` at which `condition` is true, or `count`. From there on it must
 * stay true. `index` is declared here, for the condition to use. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared, not evaluated. */
#define SEARCH_FIRST(index, count, condition)                                                      \
    ({                                                                                             \
        size_t index##_low = 0, index##_high = (count);                                            \
                                                                                                   \
        while (index##_low < index##_high) {                                                       \
            size_t index = index##_low + (index##_high - index##_low) / 2;                         \
                                                                                                   \
            if (condition)                                                                         \
                index##_high = index;                                                              \
            else                                                                                   \
                index##_low = index + 1;                                                           \
        }                                                                                          \
        index##_low;                                                                               \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
