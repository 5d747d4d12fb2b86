/* Everything that needs root, as calls. phasord's worker makes them to a helper of the opener;
 * `phasor run` makes them in its own process, with the rights that it has. */
#pragma once

#include <glib.h>
#include <sys/mman.h>

#include "model/event_spec.h"
#include "model/process_facts.h"
#include "opener/gpu_facts.h"

/* A remote call that takes longer fails with -ETIMEDOUT, and its helper is replaced. */
#define OPENER_TIMEOUT_S 5
/* The driver takes seconds to wake each GPU that nothing holds. */
#define OPENER_GPU_TIMEOUT_S 60

#define OPENER_DEBUG_DIR "/usr/lib/debug"

/* One thread uses it at a time; opener_clone() makes one for another thread. */
typedef struct opener Opener;

struct opener *opener_new_local(const char *sys_root);
/* Takes over one end of the socket pair whose other end supervisor_run() serves. */
struct opener *opener_new_remote(int control_fd);
struct opener *opener_clone(const struct opener *opener);
void opener_free(struct opener *opener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Opener, opener_free)

/* The CPU time of the opener and all its helpers so far; 0 for a local one, whose time is its
 * caller's. Any thread may call it at any time. Returns 0, or a negative errno. */
int opener_cost(struct opener *opener, uint64_t *cpu_ns);

struct opener_event {
    struct event_spec spec;
    int32_t cpu;
    /* -1 for every process, enabled by ioctl. A local opener also takes a pid: its children then
     * inherit the event, which starts at its next exec. */
    int32_t pid;
    uint64_t period; /* or 0, only to count */
    /* A ring's owner also reports forks, execs, exits and executable mappings, leaves the idle
     * task out, and wakes its reader at this many bytes. 0 for the other events. */
    uint32_t wakeup_bytes;
    /* Unless 0, each sample has call chains, the user's registers and this much of their stack. */
    uint32_t stack_bytes;
    /* Unless 0, an event that it is to share its turns on the PMU with. */
    int32_t leader_fd;
};

/* Samples hold IDENTIFIER, IP, TID and TIME (CLOCK_MONOTONIC_RAW), and then PERIOD if
 * opener_samples_period(). All other records end with TID, TIME and IDENTIFIER. read() gives the
 * count and the times enabled and running. */
bool opener_samples_period(const struct event_spec *spec);

/* Each returns a descriptor, or a negative errno. */
int opener_open_event(struct opener *opener, const struct opener_event *event);
/* The regular file behind exactly that executable mapping, read-only, opened as the process's
 * owner. The kernel refuses this to an ordinary user, with -EPERM. A local opener takes any
 * mapping. */
int opener_open_mapped(struct opener *opener, uint32_t pid, uint64_t start, uint64_t end);
/* The same for an agent's sealed memory, and nothing else, for reading and writing. */
int opener_open_agent(struct opener *opener, uint32_t pid, uint64_t start, uint64_t end);
/* A file of powercap, hwmon or Cray's pm_counters that gives energy or power, by its path below the
 * root that the opener was started with. */
int opener_open_meter(struct opener *opener, const char *path);
/* /proc/kallsyms, which shows addresses by the rights of whoever opened it. */
int opener_open_kernel_symbols(struct opener *opener);
/* /tmp/perf-PID.map as the process sees it, if its owner wrote it since the process started, and if
 * that was by the given time since the Unix epoch. */
int opener_open_perf_map(struct opener *opener, uint32_t pid, int64_t started_by_ns);
/* An ELF file as the process sees it, opened as its owner. NAME or .debug/NAME is beside the code
 * that is mapped at the address; with address 0, the name is a path below OPENER_DEBUG_DIR. */
int opener_open_debug_file(struct opener *opener, uint32_t pid, uint64_t address, const char *name);

/* Each returns 0, or a negative errno: -ESRCH once the process has exited. A deep look also
 * reads its mappings and, in an allocated job or beside a parallel runtime, its environment. */
int opener_inspect(struct opener *opener, uint32_t pid, bool deep, struct process_facts *facts);
/* Calls back for each executable mapping. */
int opener_list_mappings(struct opener *opener, uint32_t pid,
                         void (*found)(const struct mapping_facts *mapping, void *data),
                         void *data);

struct thread_ids {
    uint32_t tid;       /* as we see it */
    uint32_t inner_tid; /* as the process does */
};

/* Each appends to an array: of struct thread_ids, and of uint32_t. */
int opener_list_threads(struct opener *opener, uint32_t pid, GArray *threads);
int opener_list_processes(struct opener *opener, GArray *pids);

/* An opener that makes these two calls makes no others. A local one too performs them in a helper,
 * which ends with the calling thread.
 *
 * Reads the GPU with that index of NVML's. Appends struct gpu_process, with their use since a time
 * in µs of the Unix epoch, or without it for 0. Returns 0, or a negative errno. */
int opener_read_gpu(struct opener *opener, uint32_t index, uint64_t since_us,
                    struct gpu_facts *facts, GArray *processes);
/* Returns once the helper has ended, or has not answered in time. */
void opener_release_gpus(struct opener *opener);

/* A process that holds a memfd of this name says that its perf events need no hardware. */
#define PERF_USER_SOFTWARE_MARK "phasor-no-counters"

/* So that a daemon keeps its counters while we only try events. Closing the result ends that. */
static inline int opener_disclaim_counters(void)
{
    return memfd_create(PERF_USER_SOFTWARE_MARK, MFD_CLOEXEC);
}

struct perf_user {
    uint32_t pid, parent_pid;
};

/* Appends the processes that may hold hardware counters through perf: of all, or only that pid.
 * Returns how many links in /proc it had to read, or a negative errno. */
int opener_list_perf_users(struct opener *opener, uint32_t pid, GArray *users);
