/* Brings the sources together into one batch a second. Its thread never waits for a file. A
 * collector lasts as long as its program. */
#pragma once

#include "collect/capture.h"
#include "collect/custody.h"
#include "collect/meters.h"
#include "model/batch.h"

struct collector_setup {
    struct opener *opener;
    const char *node, *sys_root;
    meter_lender *lender; /* for a tree */
    unsigned rate_hz;
    const GArray *counters; /* struct event_spec, or NULL for what the node has */
    const GArray *uncore;   /* struct uncore_event; may be NULL */
    /* A child of ours that waits to call exec, or -1 to watch every process. */
    int32_t tree_pid;
    uint32_t daemon_pid;
    enum yield_rule yield_rule;
    bool is_paused; /* from the start */
    int agent_fd;   /* listening */
    int wake_fd;    /* collector_run() returns when this is readable */
    const struct resumption *resumption;
    struct code_sink code;
    /* Called after each pass over the rings. Returns true to have the next one soon. */
    bool (*passed)(void *data);
    /* Called with each batch; it may take the window. */
    void (*closed)(void *data, struct batch *batch);
    void *data;
};

struct collector *collector_new(const struct collector_setup *setup, GError **error);

void collector_run(struct collector *collector);

/* Closes the last window. For a tree whose root has exited: what the kernel charged the root's
 * own process, and the whole tree; otherwise -1. */
void collector_finish(struct collector *collector, int64_t root_cpu_ns, int64_t tree_cpu_ns);

/* struct sampled_event, the clock first. */
const GArray *collector_events(const struct collector *collector);
struct meters *collector_meters(const struct collector *collector);
/* A daemon's. */
struct custody *collector_custody(const struct collector *collector);
/* NULL unless it counts memory traffic. */
struct uncore *collector_uncore(const struct collector *collector);
/* struct source_row. */
const GArray *collector_sources(const struct collector *collector);
unsigned collector_agents(const struct collector *collector);
