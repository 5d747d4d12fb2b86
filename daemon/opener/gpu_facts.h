/* What NVIDIA's driver says about one GPU. Plain data, since it crosses from a helper. */
#pragma once

#include "model/gpu.h"

struct gpu_facts {
    uint32_t count;   /* of the GPUs that the driver shows */
    int32_t failure;  /* why this one gave nothing, as an errno; or 0 */
    char address[24]; /* on the PCI bus, as sysfs has it; or empty */
    uint64_t time_ns; /* of its energy or power, on CLOCK_MONOTONIC_RAW */
    /* Each may be GPU_UNKNOWN. */
    int64_t energy_mj, power_mw, busy_percent;
    int32_t list_failure; /* why its processes are not known, or 0 */
    bool has_shares;      /* the driver says how busy each process kept it */
};

struct gpu_process {
    uint32_t pid;
    bool is_listed;  /* it holds the GPU now, and has not merely used it */
    bool is_of_mps;  /* the driver counts its kernels as a server's */
    bool is_visible; /* the pid means that process in our pid namespace too */
    uint32_t busy_percent;
    int64_t memory_bytes; /* or GPU_UNKNOWN */
};
