/* A simulated node whose truth is known: it runs tasks, samples them, reads its meters, and passes
 * all that through attribution into a store. */
#pragma once

#include "attribute/attribute.h"
#include "attribute/energy.h"
#include "store_rig.h"

#define REPLAY_KINDS 48
#define REPLAY_CPUS 8
#define REPLAY_IDLE (-1)
#define REPLAY_UID(cpu) (STORE_RIG_UID + (cpu) % 2)

struct task {
    int kind; /* or REPLAY_IDLE */
    int64_t length_ns;
};

struct replay;

struct replay_setup {
    /* Each CPU runs one process. */
    struct task (*next_task)(struct replay *replay, int cpu, int64_t now_ns);
    int cpus, seconds;
    int packages;  /* 0 for one meter of all CPUs */
    double idle_w; /* of each package */
    double power_w[REPLAY_KINDS];
    double noise;     /* of each reading, as a share of it */
    bool is_daemon;   /* 99 Hz and a reading a second, in place of 499 Hz and `phasor run` */
    int64_t step_ns;  /* between a run's readings; 20 ms unless given */
    int64_t start_ns; /* of the tasks; until then the node is idle */
    bool lacks_agent; /* the kinds are then functions */
    bool has_two_users;
    unsigned unsampled_cpus; /* as bits: other programs run there */
    int late_windows;        /* by which readings arrive */
    int64_t gap_ns[2];       /* in which no reading is usable */
    double node_w;           /* if not 0, a meter around the packages reads this much more */
    double gpu_w; /* if not 0, a GPU in that node draws this much for the first process */
    guint32 seed;
};

struct replay {
    struct replay_setup setup;
    GRand *random;
    struct store_rig *store;
    /* The truth, above idle. Kind i is named k0, k1 and so on. */
    double energy_j[REPLAY_KINDS], cpu_s[REPLAY_KINDS];
    int64_t calls[REPLAY_KINDS];
    int64_t measured_uj; /* by the meters in the total */
    int held, most_held; /* windows that waited: just before the last, and ever */
};

/* It checks that each window's sums are exact. */
struct replay *replay_run(struct replay_setup setup);
void replay_free(struct replay *replay);
typedef struct replay Replay;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

json_t *replay_answer(const struct replay *replay, uint32_t uid, const char *words);
/* The sum of a column, for an administrator. */
double replay_ask(const struct replay *replay, const char *column, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
