/* Fits a domain's power to what ran: a non-negative least-squares fit, in which terms that the
 * readings cannot tell apart share one price. docs/energy.md explains it. */
#pragma once

#include "attribute/moments.h"

/* Starts as zeros. */
struct prices {
    double power_w[TERMS]; /* for each busy CPU; that of TERM_IDLE is the domain's */
    double error_w[TERMS]; /* standard errors */
    uint64_t tied;         /* the terms that share their price with others that matter */
    bool knows_idle;       /* not until the load has been near zero, or has varied enough */
    double untied_idle_w;  /* before any terms share a price; the next fit starts from it */
    double noise;          /* of a second's readings, as a share of the power */
    double lasting_noise;  /* what is left of that in the sum of all readings */
};

/* Idle power stays what it was, if the readings no longer show it. */
void prices_fit(struct prices *prices, const struct moments *moments);
