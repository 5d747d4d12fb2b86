/* Samples every CPU, and turns what their rings hold into samples and records. */
#pragma once

#include "collect/event_set.h"
#include "collect/ring.h"
#include "model/batch.h"

struct sampler;

/* The data with which it wakes epoll_fd. */
enum {
    SAMPLER_WAKES_FULL,
    SAMPLER_WAKES_DOORBELL
};

/* Starts sampling; a pid's from its next exec. Rings that fill up wake epoll_fd. The wish's CPUs
 * and their kinds are filled in here. */
struct sampler *sampler_new(struct opener *opener, struct event_wish wish, const char *sys_root,
                            int epoll_fd, GArray *sources, GError **error);

/* Opens or closes the hardware events of a sampler of every process. It starts without them, and
 * so does a CPU that comes online. Returns false if some are left for the next call to open. */
bool sampler_hold_counters(struct sampler *sampler, bool holds);

/* Returns true if no process has started or ended since the last call, and the next one that does
 * will wake epoll_fd too. */
bool sampler_arm_doorbell(struct sampler *sampler);

/* struct sampled_event, the clock first. */
const GArray *sampler_events(const struct sampler *sampler);

struct sampler_sink {
    /* The sample has its address, weight, thread, CPU and event. */
    void (*sample)(void *data, const struct record *record, struct sample *sample);
    /* Every other record but throttling, which is only counted. */
    void (*record)(void *data, const struct record *record);
    void *data;
};

/* Hands over what happened before until_ns, in time order. */
void sampler_drain(struct sampler *sampler, uint64_t until_ns, const struct sampler_sink *sink);

/* Adds the window's events and losses, and scales the samples of multiplexed counters. */
void sampler_close_window(struct sampler *sampler, struct batch *batch);
