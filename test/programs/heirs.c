/* OpenMP teams inside phases, in the way that the argument names. Each function that computes is
 * named after the path that its samples belong to. It prints the CPU time of those in `solve`. */
#include <omp.h>
#include <phasor.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "spin.h"

static _Atomic int64_t solve_ns;

#define WORK(name)                                                                                 \
    int64_t name(int64_t cpu_ms);                                                                  \
    __attribute__((noinline)) int64_t name(int64_t cpu_ms)                                         \
    {                                                                                              \
        __asm__ volatile("" : : "r"(#name)); /* so that no two are merged */                       \
        return spin_cpu_ns(cpu_ms * 1000000);                                                      \
    }

WORK(in_solve)
WORK(in_solve_work)
WORK(in_serial)
WORK(in_left)
WORK(in_right)
WORK(in_)

static void loop(void)
{
    for (int round = 0; round < 5; round++) {
        phasor_begin("solve");
#pragma omp parallel for num_threads(4)
        for (int i = 0; i < 4; i++)
            solve_ns += in_solve(20);
        phasor_end();
        phasor_begin("serial");
        in_serial(20);
        phasor_end();
    }
}

static void work(int64_t cpu_ms)
{
    PHASOR_SCOPE("work");
    in_solve_work(cpu_ms);
}

/* The worker is outside `work` for most of the time that the main thread is inside. */
static void inner(void)
{
    PHASOR_SCOPE("solve");
#pragma omp parallel num_threads(2)
    {
        work(20);
#pragma omp barrier
        if (omp_get_thread_num())
            in_solve(100);
        else
            work(100);
    }
}

static void nested(void)
{
    PHASOR_SCOPE("solve");
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
        in_solve(20);
        if (omp_get_thread_num()) {
            PHASOR_SCOPE("work");
#pragma omp parallel num_threads(2)
            in_solve_work(100);
        }
    }
}

static pthread_barrier_t all_done;

static void *lead_team(void *name)
{
    if (name) {
        PHASOR_SCOPE(name);
#pragma omp parallel num_threads(2)
        (strcmp(name, "left") ? in_right : in_left)(60);
    } else {
        in_(60);
    }
    /* libomp would hand the workers of a thread that has exited to the next. */
    pthread_barrier_wait(&all_done);
    return NULL;
}

static void threads(void)
{
    PHASOR_SCOPE("solve");
    char *names[] = { "left", "right", NULL };
    pthread_t ids[3];

    pthread_barrier_init(&all_done, NULL, 3);
    for (int i = 0; i < 3; i++)
        pthread_create(&ids[i], NULL, lead_team, names[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(ids[i], NULL);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "loop"))
            loop();
        else if (!strcmp(argv[i], "inner"))
            inner();
        else if (!strcmp(argv[i], "nested"))
            nested();
        else
            threads();
    }
    printf("%f\n", solve_ns / 1e9);
    return 0;
}
