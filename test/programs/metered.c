/* Two threads run idle/idle, hot/idle, hot/hot, hot/cool and cool/cool for a second each, while the
 * main thread keeps a meter from their CPU clocks: 10 W idle, 20 W more for a hot thread and 5 W
 * for a cool one. It prints the joules that it has drawn.
 *
 *   metered at-once|when-told FILE RANGE_UJ [FILE RANGE_UJ...]
 *
 * When told, it idles until a line comes in, and afterwards until its input ends. */
#include <phasor.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

enum {
    IDLE,
    HOT,
    COOL,
    KINDS
};

static const char *const names[KINDS] = { "idle", "hot", "cool" };
static const double power_w[KINDS] = { 10, 20, 5 };
static const int stages[][2] = {
    { IDLE, IDLE }, { HOT, IDLE }, { HOT, HOT }, { HOT, COOL }, { COOL, COOL }
};

static struct worker {
    atomic_int kind;
    clockid_t clock;
    int64_t read_ns;
} workers[2];

static double drawn_j[KINDS];
static int64_t start_ns;
static char **files;

static void *work(void *data)
{
    struct worker *worker = data;

    for (;;) {
        int kind = worker->kind;

        if (kind == IDLE) {
            usleep(5000);
            continue;
        }
        phasor_begin(names[kind]);
        while (worker->kind == kind)
            SPIN(10000);
        phasor_end();
    }
    return NULL;
}

static void update_meter(void)
{
    drawn_j[IDLE] = power_w[IDLE] * (now_ns(CLOCK_MONOTONIC_RAW) - start_ns) / 1e9;
    for (struct worker *worker = workers; worker < workers + 2; worker++) {
        int64_t cpu_ns = now_ns(worker->clock);

        if (worker->kind != IDLE)
            drawn_j[worker->kind] += power_w[worker->kind] * (cpu_ns - worker->read_ns) / 1e9;
        worker->read_ns = cpu_ns;
    }
    for (char **file = files; *file; file += 2) {
        long long count_uj = (drawn_j[IDLE] + drawn_j[HOT] + drawn_j[COOL]) * 1e6;
        char next[4096];

        snprintf(next, sizeof next, "%s.next", *file);
        FILE *out = fopen(next, "w");

        if (!out || fprintf(out, "%lld\n", count_uj % strtoll(file[1], NULL, 10)) < 0 ||
            fclose(out) || rename(next, *file)) {
            perror(next);
            exit(1);
        }
    }
}

static void idle_until_input(void)
{
    char line[16];

    while (!poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 2))
        update_meter();
    if (read(STDIN_FILENO, line, sizeof line) < 0)
        exit(1);
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc % 2)
        return 2;
    bool is_told = strcmp(argv[1], "when-told") == 0;

    files = argv + 2;
    start_ns = now_ns(CLOCK_MONOTONIC_RAW);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;

        pthread_create(&thread, NULL, work, &workers[i]);
        pthread_getcpuclockid(thread, &workers[i].clock);
    }
    if (is_told)
        idle_until_input();
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        int64_t end_ns = now_ns(CLOCK_MONOTONIC_RAW) + 1000000000;

        workers[0].kind = stages[i][0];
        workers[1].kind = stages[i][1];
        while (now_ns(CLOCK_MONOTONIC_RAW) < end_ns) {
            usleep(2000);
            update_meter();
        }
    }
    workers[0].kind = workers[1].kind = IDLE;
    printf("{\"idle\": %f, \"hot\": %f, \"cool\": %f}\n", drawn_j[IDLE], drawn_j[HOT],
           drawn_j[COOL]);
    fflush(stdout);
    if (is_told)
        idle_until_input();
    return 0;
}
