/* Wires the stages together, for phasord and for `phasor run`. It lasts as long as its program. */
#pragma once

#include "attribute/attribute.h"
#include "attribute/energy.h"
#include "cmd/scribe.h"
#include "cmd/settings.h"
#include "collect/collector.h"
#include "symbols/stacks.h"
#include "symbols/states.h"

struct pipeline {
    /* Set by the caller. */
    void (*observe)(void *data, const struct window *window); /* each one; may be NULL */
    void *observer;

    struct collector *collector;
    struct binaries *binaries;
    struct stacks *stacks;
    struct states *states;
    struct attribution *attribution;
    GQueue held; /* closed windows, until their stacks are unwound */
    struct energy *energy;
    struct scribe *scribe;
    bool is_finishing;
    struct window *last_window;
};

/* The setup needs its opener, pids and descriptors; the rest is filled in here. */
bool pipeline_start(struct pipeline *pipeline, const struct settings *settings,
                    const char *store_path, struct collector_setup setup, GError **error);

/* The times are those of collector_finish(). */
bool pipeline_finish(struct pipeline *pipeline, int64_t root_cpu_ns, int64_t tree_cpu_ns,
                     GError **error);
