#include "attribute/idle_fit.h"

#include <math.h>

#define MEMORY_S 1800.0
#define NEARLY_IDLE_CPUS 0.05
/* A line is only followed to zero if the load's spread is at least this part of its mean. */
#define LEAST_SPREAD 0.2

void idle_fit_add(struct idle_fit *fit, double busy_cpus, double power_w, double span_s)
{
    /* Power is not linear in load, so the readings nearest to idle count for most. */
    double weight = span_s / pow(2 * NEARLY_IDLE_CPUS + busy_cpus, 2);
    double keep = exp(-span_s / MEMORY_S);

    fit->weight = keep * fit->weight + weight;
    fit->load = keep * fit->load + weight * busy_cpus;
    fit->power = keep * fit->power + weight * power_w;
    fit->load_load = keep * fit->load_load + weight * busy_cpus * busy_cpus;
    fit->load_power = keep * fit->load_power + weight * busy_cpus * power_w;

    double load = fit->load / fit->weight, mean_w = fit->power / fit->weight;
    double variance = fit->load_load / fit->weight - load * load;
    double covariance = fit->load_power / fit->weight - load * mean_w;
    bool has_slope = variance > pow(LEAST_SPREAD * fmax(load, NEARLY_IDLE_CPUS), 2);

    if (!has_slope && load > NEARLY_IDLE_CPUS)
        return;
    fit->is_known = true;
    fit->idle_w = fmax(0, mean_w - (has_slope ? fmax(0, covariance / variance) * load : 0));
}
