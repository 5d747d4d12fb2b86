/* Looks at the node's NVIDIA GPUs just before each second ends, on a thread that exists only where
 * there are some. It lasts as long as its program. */
#pragma once

#include "collect/meter_source.h"
#include "model/window.h"

struct gpus;

/* `found` is called, on that thread, when there are new GPUs to offer as meters. */
struct gpus *gpus_new(const struct opener *opener, const char *sys_root, void (*found)(void *data),
                      void *data);

/* Offers the GPUs that have answered, from their latest readings. It never waits for the driver. */
extern const struct meter_source nvml_source;

/* Appends the struct gpu_report since the last call, whose clients have no process yet. Gives the
 * state of the source, and adds to *lost how many reports are missing. It does not wait. */
struct source_row gpus_take(struct gpus *gpus, GArray *reports, int64_t *lost);

/* Takes a last look, unless the driver has not answered yet. */
void gpus_finish(struct gpus *gpus);

/* Closes every file of the driver, or takes the GPUs up again. False if they are still open after
 * that long; they are then closed as soon as the driver answers. */
bool gpus_pause(struct gpus *gpus, bool is_paused, uint64_t patience_ns);
