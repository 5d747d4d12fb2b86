/* Processes and jobs as the collector's thread knows them. */
#pragma once

#include "model/batch.h"

struct job {
    unsigned references;
    struct job_row row, stored; /* no id until one of its processes has one */
    char *key;                  /* by which others join it, while it runs */
    unsigned running;           /* processes */
    int64_t last_exit_ns;
    bool lacks_leader; /* a later command of its pipeline came first */
    bool has_labels, is_changed;
};

/* One program image: exec ends it and starts another. */
struct process {
    struct subject subject;
    unsigned references;
    struct process_row row, stored; /* no id until it is worth a row of its own */
    struct process_facts *facts;    /* NULL until a probe has seen it */
    struct process *parent;         /* or the image before it; dropped once that cannot change */
    struct attachment *agent;
    GHashTable *creators; /* tids by tid, of living threads that the main thread did not create */
    GArray *samples;      /* guint: where its own are in the batch; NULL if it has none there */

    bool is_fork;         /* it has not called exec */
    bool is_setuid;       /* its exec raised its privileges */
    bool is_resumed;      /* own_job is from before a restart */
    bool launches_daemon; /* it is one of phasord's ancestors */
    uint32_t agent_uid;   /* from its agent's connection, or UID_UNKNOWN */

    /* For collect/jobs.c. */
    struct job *job, *parent_job, *own_job;
    uint32_t prompt_group_pid; /* of the prompt above it, or 0 */
    bool is_prompt, parent_is_prompt;
    bool leaves_service, parent_leaves_service;
    bool is_counted, is_settled;
    unsigned round, unsettled_rounds;

    /* For collect/roster.c. */
    bool is_touched;
    bool is_listed; /* it is worth a row and a job, not merely sampled as a window closed */
};

/* Takes a reference to parent, which may be NULL. */
struct process *process_new(uint32_t pid, struct process *parent, int64_t start_ns);
/* These accept NULL. */
struct process *process_ref(struct process *process);
void process_unref(struct process *process);
struct job *job_ref(struct job *job);
void job_unref(struct job *job);

/* Drops the reference in *slot, and takes one to job. */
void job_assign(struct job **slot, struct job *job);

void process_learn(struct process *process, const struct process_facts *facts);
