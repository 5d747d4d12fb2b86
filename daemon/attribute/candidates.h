/* Chooses the work that gets a term of its own in the power model: the phases and functions that
 * have lately taken the most CPU time, and then all else that a job runs. */
#pragma once

#include "attribute/terms.h"
#include "model/window.h"

/* Gives the sampled function's name, for g_free(). */
typedef char *function_namer(void *data, const struct code_row *row);

struct candidate {
    uint64_t key; /* 0 if the term is free */
    uint64_t owner;
    const char *name; /* a phase's or a function's; empty for the rest of its owner's work */
    bool is_phase;    /* that an agent times */
    double score_ns;
};

struct candidates;

struct candidates *candidates_new(function_namer *name_function, void *data);
void candidates_free(struct candidates *candidates);

/* Sets a term for each code row that has CPU time. Returns the terms that went to new candidates.
 */
uint64_t candidates_choose(struct candidates *candidates, const struct window *window,
                           uint8_t *terms);

const struct candidate *candidates_get(const struct candidates *candidates, int term);
