/* Asks NVIDIA's library about one GPU. It runs only in a helper of its own, since the library can
 * take seconds, hang or crash, and only the end of its process is sure to close its files. */
#include "opener/nvml.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "model/each.h"
#include "model/units.h"
#include "opener/operations.h"
#include "opener/proc_text.h"

#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFC
#define USUAL_ENTRIES 128
#define MOST_ENTRIES 65536

/* A process has one copy of the library. Older ones lack some calls. */
static struct {
    bool is_started, shares_pids;
    nvml_plain_call *stop;
    nvml_count_call *count;
    nvml_device_call *device;
    nvml_pci_call *pci;
    nvml_energy_call *energy;
    nvml_power_call *power;
    nvml_rates_call *rates;
    nvml_list_call *processes, *mps_processes;
    nvml_samples_call *samples;
} nvml;

#define CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : NVML_NOT_SUPPORTED)

static int errno_of(int result)
{
    switch (result) {
    case 0:
        return 0;
    case NVML_NOT_SUPPORTED:
        return ENOTSUP;
    case NVML_NO_PERMISSION:
    case NVML_BLOCKED_BY_SYSTEM:
        return EACCES;
    case NVML_DRIVER_NOT_LOADED:
        return ENXIO;
    case NVML_TIMEOUT:
        return ETIMEDOUT;
    case NVML_GPU_IS_LOST:
    case NVML_RESET_REQUIRED:
        return ENODEV;
    case NVML_VERSION_MISMATCH:
        return ELIBBAD;
    default:
        return EIO;
    }
}

static void *find_list_call(void *library, const char *name)
{
    g_autofree char *third = g_strconcat(name, "_v3", NULL);
    g_autofree char *second = g_strconcat(name, "_v2", NULL);

    return dlsym(library, third) ?: dlsym(library, second);
}

static int start(void)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_LAZY);
    nvml_plain_call *init = library ? dlsym(library, "nvmlInit_v2") : NULL;
    struct stat namespace;

    if (!init)
        return ELIBACC;
    nvml.stop = dlsym(library, "nvmlShutdown");
    nvml.count = dlsym(library, "nvmlDeviceGetCount_v2");
    nvml.device = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    nvml.pci = dlsym(library, "nvmlDeviceGetPciInfo_v3");
    nvml.energy = dlsym(library, "nvmlDeviceGetTotalEnergyConsumption");
    nvml.power = dlsym(library, "nvmlDeviceGetPowerUsage");
    nvml.rates = dlsym(library, "nvmlDeviceGetUtilizationRates");
    nvml.processes = find_list_call(library, "nvmlDeviceGetComputeRunningProcesses");
    nvml.mps_processes = find_list_call(library, "nvmlDeviceGetMPSComputeRunningProcesses");
    nvml.samples = dlsym(library, "nvmlDeviceGetProcessUtilization");
    nvml.shares_pids =
        stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino == FIRST_PID_NAMESPACE_INODE;
    int failure = errno_of(init());

    nvml.is_started = !failure;
    return failure;
}

static bool has_gpu_open(uint32_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/fd", pid);
    g_autoptr(GDir) fds = g_dir_open(path, 0, NULL);

    for (const char *fd; fds && (fd = g_dir_read_name(fds));) {
        g_autofree char *link = g_build_filename(path, fd, NULL);
        g_autofree char *file = g_file_read_link(link, NULL);

        if (file && strstr(file, "/dev/nvidia"))
            return true;
    }
    return false;
}

/* In a container, a driver may give the host's pid, which means another process there, or the id
 * of the thread that first used the GPU. Returns 0 for the former. */
static uint32_t find_own_pid(uint32_t id)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/status", id);
    g_autofree char *text = NULL;
    struct proc_status status;

    if (nvml.shares_pids)
        return id;
    if (!has_gpu_open(id) || !g_file_get_contents(path, &text, NULL, NULL))
        return 0;
    return proc_parse_status(text, &status, NULL) ? status.pid : 0;
}

static struct gpu_process *find_process(GArray *processes, uint32_t id)
{
    uint32_t own_pid = find_own_pid(id), pid = own_pid ?: id;

    EACH (struct gpu_process, process, processes) {
        if (process->pid == pid)
            return process;
    }
    g_array_set_size(processes, processes->len + 1);
    struct gpu_process *added = &g_array_index(processes, struct gpu_process, processes->len - 1);

    added->pid = pid;
    added->is_visible = own_pid;
    return added;
}

static int add_listed(nvml_list_call *list, struct nvml_device *device, GArray *processes)
{
    g_autofree struct nvml_process *all = NULL;
    int result = list ? NVML_INSUFFICIENT_SIZE : NVML_NOT_SUPPORTED;
    unsigned count = 0;

    for (unsigned room = USUAL_ENTRIES; result == NVML_INSUFFICIENT_SIZE && room <= MOST_ENTRIES;
         room *= 2) {
        all = g_renew(struct nvml_process, all, count = room);
        result = list(device, &count, all);
    }
    for (unsigned i = 0; !result && i < count; i++) {
        struct gpu_process *process = find_process(processes, all[i].pid);
        bool is_of_mps = list == nvml.mps_processes;

        /* A process is listed for each MIG instance that it has, and under MPS in both lists. */
        if (!all[i].memory_bytes || all[i].memory_bytes > INT64_MAX / MOST_ENTRIES)
            process->memory_bytes = GPU_UNKNOWN;
        else if (process->memory_bytes != GPU_UNKNOWN && !(is_of_mps && process->is_listed))
            process->memory_bytes += (int64_t)all[i].memory_bytes;
        process->is_listed = true;
        process->is_of_mps = is_of_mps;
    }
    return result;
}

/* These also name processes that have ended since. */
static bool add_samples(struct nvml_device *device, uint64_t since_us, GArray *processes)
{
    g_autofree struct nvml_sample *all = NULL;
    int result = NVML_INSUFFICIENT_SIZE;
    unsigned count = 0;

    for (unsigned room = USUAL_ENTRIES; result == NVML_INSUFFICIENT_SIZE && room <= MOST_ENTRIES;
         room *= 2) {
        g_free(all);
        all = g_new0(struct nvml_sample, count = room);
        result = CALL(samples, device, all, &count, since_us);
    }
    for (unsigned i = 0; !result && i < count; i++) {
        /* Some drivers count entries that they have not filled in. */
        if (all[i].pid && all[i].time_us > since_us && all[i].kernels_percent &&
            all[i].kernels_percent <= 100)
            find_process(processes, all[i].pid)->busy_percent = all[i].kernels_percent;
    }
    return !result || result == NVML_NOT_FOUND;
}

static int read_device(struct nvml_device *device, uint64_t since_us, struct gpu_facts *facts,
                       GArray *processes)
{
    struct nvml_rates rates = { 0 };
    struct nvml_pci pci = { 0 };
    uint64_t energy_mj = 0;
    unsigned power_mw = 0;
    struct timespec now;
    int result = CALL(energy, device, &energy_mj);

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    facts->time_ns = now.tv_sec * NS_PER_S + now.tv_nsec;
    if (result && result != NVML_NOT_SUPPORTED)
        return result;
    facts->energy_mj = result ? GPU_UNKNOWN : (int64_t)energy_mj;
    facts->power_mw = GPU_UNKNOWN;
    if ((result || !since_us) && !CALL(power, device, &power_mw))
        facts->power_mw = power_mw;
    if (!CALL(pci, device, &pci))
        snprintf(facts->address, sizeof facts->address, "%04x:%02x:%02x.0", pci.domain,
                 pci.bus & 0xff, pci.device & 0xff);
    facts->busy_percent = CALL(rates, device, &rates) ? GPU_UNKNOWN : (int64_t)rates.gpu_percent;
    facts->list_failure = errno_of(add_listed(nvml.processes, device, processes));
    /* With MPS, its server is always among those. */
    if (processes->len)
        add_listed(nvml.mps_processes, device, processes);
    facts->has_shares = since_us && add_samples(device, since_us, processes);
    return 0;
}

int operation_read_gpu(const struct operation_context *context,
                       const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) processes = g_array_new(FALSE, TRUE, sizeof(struct gpu_process));
    int failure = nvml.is_started ? 0 : start();
    struct nvml_device *device = NULL;
    struct gpu_facts facts;

    memset(&facts, 0, sizeof facts);
    failure = failure ?: errno_of(CALL(count, &facts.count));
    if (failure || request->pid >= facts.count)
        return -(failure ?: ERANGE);
    facts.failure = errno_of(CALL(device, request->pid, &device)
                                 ?: read_device(device, request->start, &facts, processes));
    g_byte_array_append(answer, (guint8 *)&facts, sizeof facts);
    g_byte_array_append(answer, (guint8 *)processes->data,
                        processes->len * sizeof(struct gpu_process));
    return 0;
}

int operation_release_gpus(const struct operation_context *context,
                           const struct operation_request *request, GByteArray *answer)
{
    int result = nvml.is_started && nvml.stop ? nvml.stop() : 0;

    nvml.is_started = false;
    return -errno_of(result);
}
