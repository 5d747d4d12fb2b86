/* The part of NVIDIA's management library that phasor calls, declared here so that building needs
 * none of NVIDIA's files. Functions return 0, or one of these. */
#pragma once

#include <stdint.h>

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum {
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_TIMEOUT = 10,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_BLOCKED_BY_SYSTEM = 17,
    NVML_VERSION_MISMATCH = 18,
};

struct nvml_device;

struct nvml_pci {
    char short_id[16];
    unsigned domain, bus, device, model, subsystem;
    char id[32];
};

struct nvml_rates {
    unsigned gpu_percent, memory_percent;
};

/* As the calls that end in _v2 and _v3 fill it. */
struct nvml_process {
    unsigned pid;
    uint64_t memory_bytes; /* all ones if unknown */
    unsigned gpu_instance, compute_instance;
};

struct nvml_sample {
    unsigned pid;
    uint64_t time_us; /* since the Unix epoch */
    unsigned kernels_percent, memory_percent, encoder_percent, decoder_percent;
};

typedef int nvml_plain_call(void);
typedef int nvml_count_call(unsigned *count);
typedef int nvml_device_call(unsigned index, struct nvml_device **device);
typedef int nvml_pci_call(struct nvml_device *device, struct nvml_pci *pci);
typedef int nvml_energy_call(struct nvml_device *device, uint64_t *energy_mj);
typedef int nvml_power_call(struct nvml_device *device, unsigned *power_mw);
typedef int nvml_rates_call(struct nvml_device *device, struct nvml_rates *rates);
typedef int nvml_list_call(struct nvml_device *device, unsigned *count, struct nvml_process *all);
typedef int nvml_samples_call(struct nvml_device *device, struct nvml_sample *all, unsigned *count,
                              uint64_t since_us);
