/* Chooses a counter's sampling period. It is fixed between changes, since the kernel's frequency
 * mode overstates events that come in bursts. */
#pragma once

#include <stdint.h>

struct period {
    uint64_t events, least_events; /* per sample */
    double budget_hz;              /* samples a second */
    uint64_t since_ns, samples;    /* since the last decision */
};

/* The first prime from here on, so that no loop stays in step with the samples. */
uint64_t period_prime(uint64_t events);

/* Returns the period to use from now on. It rises as soon as a second's budget has been spent
 * twice, and halves after a second that used little. */
uint64_t period_decide(struct period *period, uint64_t now_ns);
