/* One CPU's ring, and the events that write to it. */
#pragma once

#include "collect/cpu_event.h"
#include "collect/event_names.h"
#include "collect/event_set.h"

/* What the rigs of all CPUs have in common. */
struct rig_plan {
    struct opener *opener;
    struct cpu_kinds *kinds;
    GArray *events; /* struct sampled_event, the clock first */
    int32_t pid;
    size_t ring_bytes;
};

struct cpu_rig {
    int number;
    struct ring ring; /* without a page while the CPU is offline */
    bool has_hardware;
    bool was_hindered; /* one of those did not open, for a reason that may pass */
    bool has_samples;  /* in this window */
    uint64_t busy_ns;  /* the same */
    struct cpu_event events[EVENTS_MAX + 1];
};

enum rig_outcome {
    RIG_OPENED,
    RIG_OFFLINE,
    RIG_NO_RING,
    RIG_REFUSED
};

void cpu_rig_init(struct cpu_rig *rig, int number);

/* Opens the clock, its ring and the software events. Says why not in *refusal, unless NULL. */
enum rig_outcome cpu_rig_open(struct cpu_rig *rig, const struct rig_plan *plan, char **refusal);
void cpu_rig_close(struct cpu_rig *rig, const struct rig_plan *plan);

/* An event that this CPU refuses is left out, which shows in its coverage. */
void cpu_rig_open_hardware(struct cpu_rig *rig, const struct rig_plan *plan);
void cpu_rig_close_hardware(struct cpu_rig *rig, const struct rig_plan *plan);

static inline struct sampled_event *rig_plan_event(const struct rig_plan *plan, unsigned index)
{
    return &g_array_index(plan->events, struct sampled_event, index);
}
