/* The terms of the power model: a constant, and one for each kind of work that has its own price.
 */
#pragma once

#include <stdint.h>

enum {
    TERM_IDLE,
    TERM_OTHER, /* programs that are not sampled */
    TERM_REST,  /* samples without a candidate */
    TERM_FIRST_CANDIDATE,
    TERMS = TERM_FIRST_CANDIDATE + 32
};

#define TERM_BIT(term) (UINT64_C(1) << (term))
