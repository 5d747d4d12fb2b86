/* Estimates a domain's idle power from how its power goes with the number of busy CPUs. */
#pragma once

#include <stdbool.h>

/* Starts as zeros. */
struct idle_fit {
    double weight, load, power, load_load, load_power; /* decaying sums */
    bool is_known; /* not until the load has been near zero, or has varied enough */
    double idle_w;
};

void idle_fit_add(struct idle_fit *fit, double busy_cpus, double power_w, double span_s);
