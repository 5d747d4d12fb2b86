/* Remembers which threads are OpenMP workers, and gives them the phases of their teams' starters.
 */
#pragma once

#include "model/phase_table.h"
#include "model/window.h"

struct teams;

struct teams *teams_new(void);
void teams_free(struct teams *teams);

/* What a sample's stack showed of its thread. */
void teams_learn(struct teams *teams, const struct code_row *row, bool is_worker);
bool teams_is_worker(const struct teams *teams, const struct code_row *row);

/* Changes the paths of the workers' code rows, once all of the window's stacks have been learned.
 */
void teams_inherit(struct teams *teams, struct window *window, struct phase_table *phases);

/* Drops the threads that were last heard of before then. */
void teams_forget(struct teams *teams, int64_t before_s);
