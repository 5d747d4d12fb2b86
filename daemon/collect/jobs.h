/* Decides whose a process is and which job it belongs to. docs/jobs.md gives the rules. */
#pragma once

#include "collect/process.h"

struct jobs;

/* With is_one_tree, every process belongs to the job of the first. */
struct jobs *jobs_new(const char *node, bool is_one_tree, int64_t last_id);
void jobs_free(struct jobs *jobs);

/* Fills in a process's owner, rank and job from its facts or, without any, from its parent. Until
 * it is_settled, a later round may decide otherwise. */
void jobs_place(struct jobs *jobs, struct process *process);

/* For a placed process that has ended. */
void jobs_leave(struct jobs *jobs, struct process *process);

/* A job that was running before a restart, to be some processes' own_job. */
struct job *jobs_resume(const struct job_row *row);

/* Gives the job's id, which makes it worth storing; 0 for NULL. */
int64_t jobs_list(struct jobs *jobs, struct job *job);

/* Ends the round, and appends the listed jobs that changed as struct job_row. */
void jobs_end_round(struct jobs *jobs, GArray *rows);
