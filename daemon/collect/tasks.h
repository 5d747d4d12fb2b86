/* Follows each pid through fork, exec and exit. It takes records and probes in time order, and
 * reads nothing itself. */
#pragma once

#include "collect/address_space.h"
#include "collect/agent_intake.h"
#include "collect/agents.h"
#include "collect/probe.h"
#include "collect/ring.h"

/* A pid, for as long as one process holds it. Times are CLOCK_MONOTONIC_RAW. */
struct task {
    struct process *process; /* its current image */
    uint64_t image_ns;       /* when that began, or was first heard of */
    struct address_space *space;
    bool knows_mappings;
    bool has_parents_mappings; /* until its first sample, which most forks never have */
    int threads;               /* alive, if knows_threads */
    bool knows_threads;
    uint64_t exit_ns; /* of the last thread to go, once the leader has */

    /* For collect/watch.c. */
    int64_t expected_cpu_ns; /* what its CPU clock should read, going by samples and corrections */
    bool knows_cpu;          /* false until one reading says what it had used before we came */
    uint64_t sampled_ns;     /* its latest sample */
    unsigned recent_samples; /* within one period of this pass */
    uint64_t next_look_ns, next_deep_ns, deep_gap_ns;
    bool is_watched, is_probing, wants_threads;
};

struct tasks {
    GHashTable *by_pid;
    GPtrArray *watched; /* the new, the sampled and the ended */
    struct roster *roster;
    struct agents *agents;
    struct batch *batch;
    struct mapping *kernel;
    struct code_sink code; /* or zeros */

    int64_t epoch_offset_ns;  /* from CLOCK_MONOTONIC_RAW to the Unix epoch */
    uint64_t recent_ns;       /* samples from here on are recent */
    uint64_t busy_ns;         /* the latest fork or exec */
    int64_t accounted_cpu_ns; /* all samples and corrections so far */
    uint32_t daemon_pid;      /* or 0 */
    bool has_forked;
    bool has_lost; /* records, so that anything may have changed */
};

#define TASK_YOUNG_NS (5 * NS_PER_S)

void tasks_init(struct tasks *tasks, struct roster *roster, struct agents *agents,
                struct batch *batch);
void tasks_clear(struct tasks *tasks);

struct task *tasks_find(const struct tasks *tasks, uint32_t pid);
/* For a process whose fork we did not see. */
struct task *tasks_find_or_add(struct tasks *tasks, uint32_t pid, uint64_t time_ns);
void tasks_watch(struct tasks *tasks, struct task *task);

void tasks_take_record(struct tasks *tasks, const struct record *record);
void tasks_take_sample(struct tasks *tasks, const struct record *record, struct sample *sample);
/* reader is for probe->agent_fd, if that is open. */
void tasks_take_probe(struct tasks *tasks, const struct probe *probe, struct agent_reader *reader);
void tasks_take_hello(struct tasks *tasks, const struct agent_hello *hello, uint64_t time_ns);

/* Gives a process that has facts and no parent the one that they name. */
void tasks_link_parent(struct tasks *tasks, struct task *task);
void tasks_end(struct tasks *tasks, struct task *task, uint64_t time_ns);

/* Stops watching those that did nothing since since_ns, and forgets them if they have ended. */
void tasks_sweep(struct tasks *tasks, uint64_t since_ns);
