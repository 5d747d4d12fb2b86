/* Gives each GPU's use, memory and energy to the processes on it. */
#pragma once

#include "model/batch.h"

/* What is learned about the GPUs from one window to the next. */
struct gpu_energy;

struct gpu_energy *gpu_energy_new(void);
void gpu_energy_free(struct gpu_energy *energy);

/* Adds the window's GPU rows, and an energy row for each domain that is a GPU. The former have
 * exactly what the latter have as attributed. */
void gpu_energy_split(struct gpu_energy *energy, struct batch *batch);
