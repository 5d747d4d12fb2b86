/* What a domain's readings have shown so far, as the weighted sums that a least-squares fit needs.
 * Their size does not grow with the readings. */
#pragma once

#include <stdbool.h>

#include "attribute/matrix.h"

/* In a reading and in the sums, power follows the terms' loads. */
#define MOMENT_POWER TERMS
/* What a reading is expected to be off by, until the readings show otherwise. */
#define MOMENT_NOISE 0.01

/* Starts as zeros. */
struct moments {
    double readings, span_s, peak_w;
    struct matrix products; /* of the loads and the power */
    struct matrix changes;  /* of their changes from one reading to the next */
    struct matrix blur;     /* the part of `products` that is only the sampling's error */
    double latest[MATRIX_SIZE];
};

/* Loads are in busy CPUs, and that of TERM_IDLE is 1. The weight is the span over the square of the
 * power's usual level, since a meter's errors grow with what it measures. */
void moments_add(struct moments *moments, const double reading[MATRIX_SIZE], double span_s,
                 double weight);
/* Lets earlier readings count for less, after this much time. */
void moments_age(struct moments *moments, double span_s);
/* From now on, what the term ran counts as TERM_REST's, and the term is free. */
void moments_drop_term(struct moments *moments, int term);
