/* Whether there are NVIDIA GPUs to ask about, their numbers, and why they cannot be read. */
#pragma once

#include "opener/opener.h"

#define GPU_DRIVER_DIR "bus/pci/drivers/nvidia"

/* The PCI addresses that are bound to the driver below this root, in order. */
GPtrArray *gpu_driver_list(const char *sys_root);

/* Whether the library is worth one try where that list is empty, as it is under WSL. Never for
 * another root than /sys, which is not to get this node's GPUs by surprise. */
bool gpu_driver_may_be_unlisted(const char *sys_root);

/* For an errno of opener_read_gpu(). */
const char *gpu_driver_explain(int failure);

/* Reads each GPU once, and says what it gave or why there is none. */
void gpu_driver_try(const struct opener *opener, const char *sys_root,
                    void (*say)(void *data, bool works, const char *detail), void *data);
