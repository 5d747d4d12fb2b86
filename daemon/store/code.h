/* Writes the windows' code rows to function_usage and stack_usage. */
#pragma once

#include "store/tree.h"

struct code_writer {
    struct statements *statements;
    struct ids *ids;
    struct tree *tree;
    int64_t node;
};

/* Rows from before open_from_s join that window, and losses go to the second time_s. */
void code_write(const struct code_writer *writer, const struct window *window, int64_t time_s,
                int64_t open_from_s);

/* For the seconds whose code rows went with the last collector, whose amounts must still add up. */
void code_stand_in_for_held(const struct code_writer *writer);
