/* Makes each process's samples add up to the CPU time that the kernel charged it. */
#pragma once

#include "model/batch.h"

/* Changes the weights of clock samples, and adds a remainder for time that they cannot explain. */
void cpu_time_reconcile(struct batch *batch);
