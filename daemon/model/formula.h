/* The formula of a derived column: a weighted sum of events, or a ratio of two. Both sides add up
 * over windows and nodes, also where each node has a formula of its own. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FORMULA_MAX_TERMS 32
/* The one input that is no event. */
#define FORMULA_CPU_TIME "cpu_s"

/* As the store keeps it. Both strings last as long as the program. */
struct formula {
    const char *column, *text;
};

struct formula_term {
    char input[128];
    double weight;
    bool is_divisor;
};

/* Takes SUM, SUM / SUM or SUM / NUMBER, as in (a + 2 * b - c) / (1e9 * cpu_s). Returns struct
 * formula_term. */
GArray *formula_parse(const char *text, GError **error);

/* Takes a leading `NUMBER *` off the text. Gives 1 without one, and 0 if it is out of range. */
double formula_take_weight(const char **text);
