/* Decides which processes get a row. Brief ones are pooled by job, user and name, so that a loop
 * of them fills neither the store nor the list of jobs. */
#pragma once

#include "collect/jobs.h"

struct roster;

/* Takes over jobs. */
struct roster *roster_new(struct jobs *jobs, int64_t last_id);
void roster_free(struct roster *roster);

/* For a process that is new, was sampled, or has changed in this window. */
void roster_touch(struct roster *roster, struct process *process);

/* Gives its id, and so a row of its own however brief it is. */
int64_t roster_list(struct roster *roster, struct process *process);

/* Adds the subjects, and the rows of processes and jobs. end_ns is since the Unix epoch. */
void roster_close_window(struct roster *roster, struct batch *batch, int64_t end_ns);

/* Lets go of the subjects, once the batch has been attributed. */
void roster_next_window(struct roster *roster);
