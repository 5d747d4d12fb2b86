/* Gives the agents' totals the energy of the samples inside them, for energy per call. */
#pragma once

#include "model/window.h"

/* For a window whose code rows are charged. Like wall_ns, it includes the phases inside. */
void phase_energy_add(struct window *window);
