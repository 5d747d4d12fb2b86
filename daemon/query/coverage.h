/* What was being measured on each node in each window of the plan. It tells 0 from "not measured",
 * and words the notes that say so. */
#pragma once

#include "query/scan.h"

/* Bits of what was measured. Counter i, in the order of the array, has bit i. */
#define COVERAGE_MAX_COUNTERS 62
#define COVERED_ENERGY (UINT64_C(1) << 62)
#define COVERED_CPU_TIME (UINT64_C(1) << 63)

/* Sources start and stop a moment apart, so a share above this counts as all. */
#define COVERAGE_WHOLE_SHARE 0.98

struct counter {
    int64_t event;
    const char *name;
};

/* What the domains of one name measured. */
struct metered {
    int64_t measured_uj, misfit_uj;
};

struct coverage {
    GHashTable *nodes; /* by id, tables of struct window by time */
    GArray *counters;
    uint64_t anywhere; /* the bits of all windows together */
    uint64_t dropped;
    int64_t observed_ns, metered_ns;
    bool has_unfitted;
    GHashTable *domains;  /* struct metered by name, of those in the total */
    GHashTable *meters;   /* by the domain's id */
    GHashTable *steps_ns; /* with by=time, how long each step was metered */

    int64_t work_ns;   /* the answer's CPU time */
    bool lacks_counts; /* for some of that */

    struct window *latest;
};

/* Sets reading->coverage from the table `observed`, and nodes_seen and unobserved_s in `quality`.
 */
void coverage_read(struct reading *reading);
void coverage_read_counters(struct reading *reading);
void coverage_read_energy(struct reading *reading);
/* From now on no window has counters. The reason is noted in place of the notes on each. */
void coverage_drop_counters(struct reading *reading, const char *reason);
void coverage_free(struct coverage *coverage);

/* Its place among the counters, or their number if it is none of them. */
size_t coverage_find_counter(const struct coverage *coverage, int64_t event);
uint64_t coverage_of_window(struct coverage *coverage, int64_t node, int64_t window_s);
/* Adds CPU time of the answer's to the window that was last asked about. */
void coverage_add_work(struct coverage *coverage, int64_t cpu_ns);
/* The share of that CPU time, or without any of the time observed, in 1 ns of the window. */
double coverage_weigh_ns(const struct coverage *coverage, int64_t node, int64_t window_s);

/* The counters' rows of the table `coverage`, and their columns. */
extern const struct facts coverage_facts;
enum {
    COUNTER_NODE,
    COUNTER_EVENT,
    COUNTER_ENABLED_NS,
    COUNTER_RUNNING_NS
};

/* The table `energy`, and its columns. */
extern const struct facts energy_facts;
enum {
    METER_DOMAIN,
    METER_SPAN_NS,
    METER_UNFITTED_NS,
    METER_ATTRIBUTED_UJ,
    METER_IDLE_UJ,
    METER_OTHER_UJ,
    METER_IDLE_ERROR_UJ,
    METER_OTHER_ERROR_UJ,
    METER_MISFIT_UJ,
    METER_CUT_ERROR_UJ
};

/* For a row of that table: adds it to a table of struct metered. */
void coverage_add_metered(const struct scan *scan, GHashTable *domains);
/* The same: the standard error that the meter's rounding gives a sum of readings in a row. */
double coverage_rounding_uj(const struct scan *scan);
/* The longest that a node was metered in the step of by=time that starts then. */
int64_t coverage_step_metered_ns(const struct coverage *coverage, int64_t time_s);

/* `given` has the bits that some row of the answer shows, and `missing` those that are null in
 * some row. */
void coverage_note_energy(struct reading *reading, uint64_t given, uint64_t missing);
/* Notes `what` with the reason, for each node on which the source is inactive. False if none is. */
bool coverage_note_source(struct reading *reading, const char *source, const char *what);
