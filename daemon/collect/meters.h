/* Reads the node's energy meters, on threads of their own. They last as long as the program. */
#pragma once

#include "collect/meter_source.h"
#include "model/window.h"

struct meters;

/* Finds the meters, takes a first reading, and appends a struct source_row, which it keeps up to
 * date. There may be no meter, and more may appear. A daemon has no lender, and reads once a
 * second, as it ends. A run reads every 10 to 20 ms, and its steps say how busy the CPUs were. */
struct meters *meters_new(const struct opener *opener, const char *sys_root, meter_lender *lender,
                          GArray *sources);

/* The next four are for the collector's thread, at any pass, and do not wait. */

/* Appends each struct meter_step that has not been taken yet. */
void meters_take(struct meters *meters, GArray *steps);
/* Each const struct domain *, as of the last take. It only grows. */
const GPtrArray *meters_domains(const struct meters *meters);
/* All of the domain's time before this is in a step that has been taken, or is a gap. With NULL,
 * that holds for every domain. A meter that stands still or hangs holds it back for about 2 s. */
uint64_t meters_read_until_ns(const struct meters *meters, const struct domain *domain);
/* Adds the gaps that have been taken since the last window, and any change of the sources. */
void meters_report(struct meters *meters, struct window *window);

/* Returns a struct meter_total for each domain. Any thread may call it. */
GArray *meters_totals(struct meters *meters);

/* Makes the steps end at that time, which has just passed. It waits for one more update of each
 * meter that works; the next take then has all. */
void meters_finish(struct meters *meters, uint64_t end_ns);

/* Has the sources that hold devices let go of them, or take them again. Any thread may call it. It
 * waits until they have let go, but only so long, and returns whether they have.
 * A daemon's GPUs are left alone until the first call. */
bool meters_pause(struct meters *meters, bool is_paused, uint64_t patience_ns);

struct gpus *meters_gpus(const struct meters *meters);
