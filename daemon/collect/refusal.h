/* Says why the kernel refused an event or a ring, and what to change. */
#pragma once

#include "opener/opener.h"

/* For a perf_event_open() that failed with this positive errno. The text does not name the event,
 * and the caller frees it. */
char *refusal_explain(const struct opener_event *event, int errno_number);
/* The same for the mmap() of a ring. */
char *refusal_explain_ring(int errno_number);

#define REFUSAL_UNKNOWN INT64_MIN

/* What the answer depends on. A number may be REFUSAL_UNKNOWN, and so is a limit that is not set.
 */
struct refusal_facts {
    int64_t paranoid, mlock_kb;     /* kernel.perf_event_* */
    int64_t open_files, memlock_kb; /* the caller's limits */
    bool is_admin, is_perfmon;      /* it has that capability, outside any user namespace */
    bool is_filtered;               /* by seccomp */
    bool has_pmu;
};

/* These two read nothing from the system. */
char *refusal_explain_from(const struct refusal_facts *facts, const struct opener_event *event,
                           int errno_number);
char *refusal_explain_ring_from(const struct refusal_facts *facts, int errno_number);
