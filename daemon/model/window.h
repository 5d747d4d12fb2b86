/* One closed second, as the rows that the store keeps. schema/ explains their fields. */
#pragma once

#include "model/energy.h"
#include "model/gap.h"
#include "model/gpu.h"
#include "model/loss.h"
#include "model/phase.h"
#include "model/site.h"
#include "model/state.h"

#define EVENT_CPU_CLOCK 0
#define CPU_NONE (-1)

/* In these rows an empty string, and an id, pid or time of 0, is stored as NULL. */
struct job_row {
    int64_t id;
    enum job_kind kind;
    int32_t attempt;
    uint32_t uid;
    int64_t start_ns, end_ns;
    char name[288], account[64], alias[64];
};

struct process_row {
    int64_t id, job;
    uint32_t pid, uid;
    int32_t rank;
    bool is_private;
    int64_t start_ns, end_ns;
    uint64_t start_ticks;
    char app[PROCESS_NAME_BYTES], job_step[32];
};

struct series_key {
    int64_t process;
    struct phase_path *path; /* the row holds a reference */
    uint32_t tid;
    enum state state;
};

struct usage_row {
    struct series_key series;
    uint32_t event; /* an index into the window's events */
    int32_t cpu;
    int64_t samples, amount, energy_uj, idle_uj, error_uj, job_error_uj;
};

/* Usage at one place in the code. Attribution makes one for each sample; the symbols stage locates
 * their frames, and sums those that agree. */
struct code_row {
    struct usage_row usage;
    int64_t time_s;
    struct frame leaf;
    struct stack *callers; /* a reference; NULL for a counter's sample, and for unsampled time */
    uint64_t function;     /* tells the leaf's apart; set with the state */
    /* As in its sample and its subject. */
    uint64_t time_ns, site, owner;
    uint32_t ancestors;
    bool is_unplaced;
    uint8_t families;
};

/* The thread that created a sampled thread, or the one that created that, and so on; with the
 * phases that it was in at the sample's time. An OpenMP worker inherits them. */
struct ancestor {
    struct phase_path *path; /* a reference */
    uint32_t tid;
    bool is_unplaced, is_last;
};

/* Tells threads apart, as the key of a table. The kernel's ids have 22 bits. */
static inline uint64_t thread_key(int64_t process, uint32_t tid)
{
    return (uint64_t)process << 22 | tid;
}

/* Of the samples in a phase, with the phases inside it. */
struct phase_energy {
    int64_t energy_uj, error_uj, samples;
};

static inline void phase_energy_sum(struct phase_energy *sum, const struct phase_energy *part)
{
    sum->energy_uj += part->energy_uj;
    sum->error_uj += part->error_uj;
    sum->samples += part->samples;
}

struct phase_row {
    int64_t process;
    struct phase_total total; /* holds a reference to its path */
    struct site *site;        /* a reference, or NULL */
    struct phase_energy energy;
};

struct cursor_row {
    int64_t process;
    struct phase_cursor cursor;
};

/* The strings in the next three last as long as the program. */
struct event_row {
    const char *name;
    int64_t enabled_ns, running_ns;
};

struct energy_row {
    const char *domain;
    bool in_total;
    int64_t span_ns, unfitted_ns, attributed_uj, idle_uj, other_uj;
    int64_t idle_error_uj, other_error_uj, misfit_uj, resolution_uj, cut_error_uj;
};

struct source_row {
    const char *name, *detail;
    bool is_active;
};

enum memory_way {
    MEMORY_READ,
    MEMORY_WRITE,
    MEMORY_EITHER,
    MEMORY_WAYS
};

struct memory_row {
    int64_t span_ns; /* 0 if nothing was counted */
    int64_t bytes[MEMORY_WAYS];
    bool has_ways;
};

struct rule_row {
    int64_t process;
    enum energy_rule rule;
    char *name; /* its own */
    int64_t energy_uj;
};

struct loss_row {
    int64_t process; /* 0 for the node */
    enum loss_kind kind;
    int64_t count;
};

/* What the energy stage needs beside a window's rows. */
struct metering {
    bool has_meters;
    uint64_t start_ns; /* of the window, in the time of its samples */
    /* The steps that came in while it was open. No later one, but for a GPU's, starts before
     * read_until_ns. */
    GArray *steps;
    uint64_t read_until_ns;
    int64_t period_ns;
    unsigned cpus;
};

struct window {
    int64_t time_s, span_ns;
    int64_t held_from_s; /* the first second whose code rows are still to come, or 0 */
    bool is_upkeep;      /* its usage is what an idle node has, and can wait */
    /* Only those that are new or have changed. */
    GArray *sources, *jobs, *processes, *cursors;
    GArray *events, *usage, *code, *phases, *energy, *losses;
    GArray *gpus;
    struct memory_row memory;
    GArray *gaps;     /* struct gap_row */
    GPtrArray *sites; /* located since an earlier window referred to them */
    GArray *rules;
    /* Not stored. */
    GArray *ancestors;
    struct metering metering;
};

struct window *window_new(void);
void window_free(struct window *window);

void window_add_loss(struct window *window, int64_t process, enum loss_kind kind, int64_t count);

/* Frees a window that cannot be stored. The jobs and processes that later rows will refer to move
 * to `kept`, which also counts the loss. */
void window_give_up(struct window *window, struct window *kept);

/* For tables whose keys are rows. */
guint usage_row_hash(gconstpointer row);
gboolean usage_row_equal(gconstpointer a, gconstpointer b);
void usage_row_add(struct usage_row *sum, const struct usage_row *part);

/* Drops the references that a struct code_row holds. */
void code_row_clear(void *row);

/* What a store knew to be running when its last collector stopped. */
struct resumption {
    int64_t last_job, last_process; /* the highest ids in use */
    GArray *jobs, *processes, *cursors;
};

void resumption_clear(struct resumption *resumption);
