/* Takes every hardware counter in one group, as PAPI does, and prints for how much of its time the
 * group ran: in its first WARM_MS, and after that. Usage: arm64_greedy SLEEP_S WARM_MS */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define COUNTERS_MAX 64
#define MEASURED_MS 100

struct reading {
    uint64_t count, enabled_ns, running_ns;
};

static int open_counter(uint64_t event, int leader_fd)
{
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_HARDWARE,
        .config = event,
        .exclude_kernel = 1,
        .disabled = leader_fd < 0,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };

    return syscall(SYS_perf_event_open, &attr, 0, -1, leader_fd, 0);
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static double spin(int fd, int64_t duration_ms)
{
    struct reading before, after;

    if (read(fd, &before, sizeof before) < 0)
        exit(EXIT_FAILURE);
    for (int64_t until_ms = now_ms() + duration_ms; now_ms() < until_ms;) {
        for (int i = 0; i < 3000; i++)
            __asm__ volatile(".rept 98; nop; .endr");
    }
    if (read(fd, &after, sizeof after) < 0)
        exit(EXIT_FAILURE);
    return (double)(after.running_ns - before.running_ns) / (after.enabled_ns - before.enabled_ns);
}

int main(int argc, char **argv)
{
    int counters = 1;

    if (argc != 3)
        return EXIT_FAILURE;
    sleep(strtol(argv[1], NULL, 10));
    int fd = open_counter(PERF_COUNT_HW_CPU_CYCLES, -1);

    /* The driver refuses a group that could never run. */
    while (counters < COUNTERS_MAX && open_counter(PERF_COUNT_HW_INSTRUCTIONS, fd) >= 0)
        counters++;
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    double first = spin(fd, strtol(argv[2], NULL, 10));

    printf("{\"counters\": %d, \"first\": %f, \"later\": %f}\n", counters, first,
           spin(fd, MEASURED_MS));
    return 0;
}
