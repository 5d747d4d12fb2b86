/* Turns what the driver says of a GPU's processes into reports. It reads nothing itself. */
#pragma once

#include "opener/gpu_facts.h"

/* `before` has the struct gpu_process of the look before, which was span_ns earlier; with a span of
 * 0 there was none. It gets those of this look. */
struct gpu_report gpu_clients_report(int32_t gpu, const struct gpu_facts *facts,
                                     const GArray *processes, GArray *before, int64_t span_ns);
