/* Both ends of /api/v1/readings, through which `phasor run` borrows a daemon's meters. */
#pragma once

#include <jansson.h>

#include "collect/meters.h"

/* The body. Any thread may call it, with a struct meters. */
json_t *lending_describe(void *meters);

/* Asks this node's daemon, if there is one. */
meter_lender lending_borrow;
