/* Puts the GPUs' reports into a batch, with the processes that their pids stand for. */
#pragma once

#include "collect/gpus.h"
#include "collect/tasks.h"

/* Also keeps the row "gpus" of `sources` up to date, and stores it when it changes. */
void gpu_owners_close_window(struct gpus *gpus, struct tasks *tasks, GArray *sources);
