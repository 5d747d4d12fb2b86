/* Plays a node's history to the collector's tasks, and keeps what a store would. */
#pragma once

#include "unit.h"

#include "collect/tasks.h"
#include "model/each.h"
#include "model/units.h"

enum {
    ROOT = 0,
    ALICE = 1000,
    BOB = 1001,
};

#define SCRIPT_PERIOD_NS (10 * NS_PER_MS)

/* What a probe finds. A group of 0 is the process's own, and a NULL name the one it has. */
struct look {
    uint32_t uid, parent, group, slurm_job;
    const char *name, *cgroup, *rank, *account, *alias;
    enum shell_use shell;
    int attempt;
    uint64_t start_ticks;
    bool is_private, is_namespaced, links_agent;
};

struct script {
    struct tasks tasks;
    struct batch batch;
    uint64_t now_ns, window_ns;
    GArray *jobs, *processes; /* the latest of each row, by id */
    GArray *samples;          /* int64_t, by the id of the process */
    /* What the last window held; or NULL. */
    struct window *window;
};

extern struct script script;

/* A cmocka test on a node named "n". */
#define script_test(name) cmocka_unit_test_setup_teardown(name, script_set_up, script_tear_down)
int script_set_up(void **state);
int script_tear_down(void **state);
/* Starts the collector afresh. The rows stay. */
void script_restart(bool is_one_tree);

/* Each record takes a microsecond. */
void script_record(struct record record);
void script_fork(uint32_t parent, uint32_t pid);
void script_thread(uint32_t pid, uint32_t tid);
/* Both map the program, where no sample falls. */
void script_exec(uint32_t pid, const char *name);
void script_exec_setuid(uint32_t pid, const char *name);
void script_exit_thread(uint32_t pid, uint32_t tid);
void script_exit(uint32_t pid);
/* Fork and exec. */
void script_spawn(uint32_t parent, uint32_t pid, const char *name);
/* Both return the sample in the batch, which the next one may move. */
struct sample *script_sample_thread(uint32_t pid, uint32_t tid, bool is_kernel);
struct sample *script_sample(uint32_t pid);

/* A probe that begins now, to be handed over later. */
struct probe script_probe(uint32_t pid, struct look look);
void script_take_look(uint32_t pid, struct look look);
#define script_look(pid, ...) script_take_look(pid, (struct look){ __VA_ARGS__ })
void script_look_fails(uint32_t pid, int failure);
/* An interactive shell that was there from the start. */
void script_shell(uint32_t pid, uint32_t uid, const char *cgroup);

void script_close_now(void);
/* Lets a second pass first. */
void script_close(void);

/* The latest stored row for that pid. It must exist. */
const struct process_row *script_row(uint32_t pid);
/* Its job, or NULL; and that job's name, or "". */
const struct job_row *script_job(uint32_t pid);
const char *script_job_name(uint32_t pid);
int64_t script_samples(const struct process_row *row);

#define assert_job(pid, name) assert_string_equal(script_job_name(pid), name)
