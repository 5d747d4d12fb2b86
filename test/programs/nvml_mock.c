/* Stands in for libnvidia-ml.so.1. It plays the GPUs in the folder $NVML_MOCK:
 *
 *   init     what nvmlInit does: a result, or "hang"
 *   gpuN     its PCI bus, then any of the faults that has() is asked about
 *   looksN   gets a line each time that its processes are listed
 *   dev/nvidiaN/PID   a process on it: percent, bytes, and "mps" for a client of that
 *
 * A GPU draws 50 W, and 2 W for each percent. The types are
 * written out here again, so that a mistake in phasor's copy shows. */
#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define MOST_GPUS 4
#define TEXT_BYTES 512

struct gpu {
    int index, is_open;
    double counted_s, count_mj;
};

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
};

struct sample {
    unsigned pid;
    unsigned long long time_us;
    unsigned percents[4];
};

static struct gpu gpus[MOST_GPUS];

static char *path_of(char path[TEXT_BYTES], const char *format, int number, const char *name)
{
    int length = snprintf(path, TEXT_BYTES, "%s/", getenv("NVML_MOCK"));

    snprintf(path + length, TEXT_BYTES - length, format, number, name);
    return path;
}

static int read_text(char text[TEXT_BYTES], const char *format, int number, const char *name)
{
    int fd = open(path_of(text, format, number, name), O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, TEXT_BYTES - 1);

    text[length > 0 ? length : 0] = '\0';
    return fd >= 0 && close(fd) == 0;
}

static int has(const struct gpu *gpu, const char *fault)
{
    char text[TEXT_BYTES];

    read_text(text, "gpu%d", gpu->index, NULL);
    return strstr(text, fault) != NULL;
}

/* Gives how many there are, and fills in those that fit. */
static unsigned list(const struct gpu *gpu, const char *only, unsigned room,
                     struct process *processes, struct sample *samples, unsigned *percent)
{
    char text[TEXT_BYTES];
    DIR *folder = opendir(path_of(text, "dev/nvidia%d", gpu->index, NULL));
    unsigned count = 0;

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        unsigned pid = strtoul(entry->d_name, NULL, 10);
        char *rest;

        if (!pid || !read_text(text, "dev/nvidia%d/%s", gpu->index, entry->d_name) || !*text ||
            !strstr(text, only))
            continue;
        unsigned own = strtoul(text, &rest, 10);

        if (percent)
            *percent += own;
        if (processes && count < room)
            processes[count] = (struct process){ pid, strtoull(rest, NULL, 10), { ~0u, ~0u } };
        if (samples && count < room)
            samples[count] = (struct sample){ pid, UINT64_MAX, { own } };
        count++;
    }
    if (folder)
        closedir(folder);
    return count;
}

static unsigned percent_of(const struct gpu *gpu)
{
    unsigned percent = 0;

    list(gpu, "", 0, NULL, NULL, &percent);
    return percent;
}

static int set_count(unsigned *room, unsigned count)
{
    int result = count > *room ? 7 : 0;

    *room = count;
    return result;
}

int nvmlInit_v2(void)
{
    char text[TEXT_BYTES];

    while (read_text(text, "init", 0, NULL) && strstr(text, "hang"))
        usleep(10000);
    return (int)strtol(text, NULL, 10);
}

/* It closes nothing, as some real ones do not. */
int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    char text[TEXT_BYTES];

    for (*count = 0; *count < MOST_GPUS && read_text(text, "gpu%d", *count, NULL);)
        ++*count;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **handle)
{
    struct gpu *gpu = *handle = &gpus[index];
    char path[TEXT_BYTES];

    gpu->index = index;
    while (has(gpu, "hang"))
        usleep(10000);
    if (has(gpu, "crash"))
        _exit(1);
    if (!gpu->is_open)
        gpu->is_open = open(path_of(path, "dev/nvidia%d", index, NULL), O_RDONLY) >= 0;
    return has(gpu, "lost") ? 15 : has(gpu, "forbidden") ? 4 : 0;
}

int nvmlDeviceGetPciInfo_v3(struct gpu *gpu, unsigned info[17])
{
    char text[TEXT_BYTES];

    read_text(text, "gpu%d", gpu->index, NULL);
    memset(info, 0, 17 * sizeof *info);
    info[5] = strtoul(text, NULL, 16);
    return 0;
}

int nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *power_mw)
{
    *power_mw = 50000 + 2000 * percent_of(gpu);
    return has(gpu, "no-power") ? 3 : 0;
}

int nvmlDeviceGetTotalEnergyConsumption(struct gpu *gpu, unsigned long long *energy_mj)
{
    struct timespec now;
    unsigned power_mw;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    double now_s = now.tv_sec + now.tv_nsec / 1e9;

    nvmlDeviceGetPowerUsage(gpu, &power_mw);
    gpu->count_mj += gpu->counted_s ? power_mw * (now_s - gpu->counted_s) : 0;
    gpu->counted_s = now_s;
    *energy_mj = (has(gpu, "reset") ? 0 : 1ull << 40) + (unsigned long long)gpu->count_mj;
    return has(gpu, "no-energy") ? 3 : 0;
}

int nvmlDeviceGetUtilizationRates(struct gpu *gpu, unsigned percents[2])
{
    percents[0] = percents[1] = percent_of(gpu);
    return has(gpu, "mig") ? 3 : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *count, struct process *all)
{
    char path[TEXT_BYTES];
    FILE *looks = fopen(path_of(path, "looks%d", gpu->index, NULL), "a");

    if (looks) {
        fputc('\n', looks);
        fclose(looks);
    }
    return has(gpu, "no-list") ? 4 : set_count(count, list(gpu, "", *count, all, NULL, NULL));
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(struct gpu *gpu, unsigned *count,
                                               struct process *all)
{
    return set_count(count, list(gpu, "mps", *count, all, NULL, NULL));
}

int nvmlDeviceGetProcessUtilization(struct gpu *gpu, struct sample *all, unsigned *count,
                                    unsigned long long since_us)
{
    if (has(gpu, "mig"))
        return 3;
    return percent_of(gpu) ? set_count(count, list(gpu, "", *count, NULL, all, NULL)) : 6;
}
