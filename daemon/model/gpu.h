/* Who used a GPU, as the collector saw it and as the store keeps it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define GPU_UNKNOWN (-1)

/* A process that held a GPU at some time in a report's span. */
struct gpu_client {
    uint32_t pid;         /* 0 if it cannot be told which of ours it is */
    int64_t process;      /* its row, or 0 for a process that is not being watched */
    double busy_share;    /* of the span, in which its kernels ran; or GPU_UNKNOWN */
    int64_t memory_bytes; /* or GPU_UNKNOWN */
};

/* One GPU, between two looks at it. */
struct gpu_report {
    int32_t gpu;
    int64_t span_ns; /* 0 for the first look */
    double vacant_w; /* its power at a first look that found it unused, or 0 */
    bool is_even;    /* the driver does not say how its work divides between the clients */
    GArray *clients; /* a reference */
};

static inline void gpu_report_clear(void *report)
{
    g_array_unref(((struct gpu_report *)report)->clients);
}

/* See gpu_usage in schema/. */
struct gpu_row {
    int64_t process;
    int32_t gpu;
    bool is_metered, in_total;
    int64_t rated_ns, busy_ns, memory_bytes, energy_uj, idle_uj, error_uj;
};
