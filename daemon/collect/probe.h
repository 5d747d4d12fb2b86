/* One look at a process through the opener. It may wait, so it runs as an errand. */
#pragma once

#include "collect/errands.h"

enum probe_part {
    PROBE_DEEP = 1,
    PROBE_MAPPINGS = 2,
    PROBE_AGENT = 4,   /* open its agent's memory; needs PROBE_DEEP */
    PROBE_THREADS = 8, /* their ids, if it is in another pid namespace */
};

struct probe {
    uint32_t pid;
    unsigned parts;

    uint64_t began_ns, ended_ns;
    int failure; /* 0 or a negative errno */
    struct process_facts facts;
    GPtrArray *mappings; /* struct mapping, or NULL */
    GArray *threads;     /* struct thread_ids, or NULL */
    int agent_fd;        /* or -1 */
};

struct probe *probe_new(uint32_t pid, unsigned parts);
void probe_free(struct probe *probe);

void probe_run(struct probe *probe, struct opener *opener);
