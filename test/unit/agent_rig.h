/* Runs the real agent in the test's process, and reads it as a collector does. */
#pragma once

#include "unit.h"

#include "collect/agent_reader.h"
#include "model/units.h"
#include "phasor.h"
#include "process.h"
#include "ticks.h"

#define RIG_ANY_THREAD UINT32_MAX

/* A cmocka test that starts with no agent memory, and a socket that listens for one. */
#define rig_test(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* A reader, and the sum of its readings. The rig frees it. */
struct rig_collector {
    int fd;
    struct agent_reader *reader;
    GArray *totals, *cursors; /* everything read, in order */
    uint64_t losses[LOSS_KINDS];
};

/* The next memory that an agent sent, or -1. The rig closes it. */
int rig_receive(void);
struct rig_collector *rig_collector_for(int fd);
/* Both of the above. */
struct rig_collector *rig_attach(void);
/* Makes one call, named "set up", and attaches. */
struct rig_collector *rig_start(void);
struct agent_clock *rig_clock(void);

void rig_read(struct rig_collector *collector);
void rig_read_ended(struct rig_collector *collector, uint64_t ended_ns);

/* Paths are written "outer/inner", and a NULL path sums them all. */
struct phase_total rig_sum(const struct rig_collector *collector, const char *path, uint32_t tid);
uint64_t rig_calls(const struct rig_collector *collector, const char *path);
uint64_t rig_wall_ns(const struct rig_collector *collector, const char *path);
uint64_t rig_all_losses(const struct rig_collector *collector);

/* The path, "" outside any phase, or "?" if not on record. Valid until the next call. */
const char *rig_place(struct rig_collector *collector, uint32_t tid, uint64_t time_ns);

/* An empty phase. */
void rig_call(const char *name);
/* Spins for twice margin_ns, and returns the time in the middle. */
uint64_t rig_spin(uint64_t margin_ns);
uint32_t rig_tid(void);
/* Runs a thread to its end, and returns its tid. */
uint32_t rig_run_thread(void (*work)(const char *name), const char *name);

/* For durations that two readings of the clock enclose. The slack is the error of the tick rate. */
#define assert_between(value, least, most)                                                         \
    assert_in_range(value, (least) - (least) / 500, (most) + (most) / 500 + 200)
