/* An OpenMP team of two that computes and waits in the way that its argument names. It prints the
 * CPU time that it computed for, and all its CPU time. */
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "spin.h"

#define ROUNDS 10

static _Atomic int64_t computed_ns;

/* Named like the runtime's functions, of which it is none. */
static __attribute__((noinline)) void omp_compute(int64_t cpu_ms)
{
    computed_ns += spin_cpu_ns(cpu_ms * 1000000);
}

static void barriers(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        omp_compute(omp_get_thread_num() == round % 2 ? 25 : 5);
#pragma omp barrier
    }
}

static void regions(void)
{
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp parallel num_threads(2)
        omp_compute(omp_get_thread_num() ? 5 : 15);
        omp_compute(10);
    }
}

static void tasks(void)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp single
        for (int round = 0; round < 2 * ROUNDS; round++) {
#pragma omp task
            omp_compute(15);
        }
        omp_compute(1);
    }
}

/* One thread computes with the lock held, after the other has had time to ask for it. */
static void locks(void)
{
    omp_lock_t lock;

    omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        int holds = omp_get_thread_num() == round % 2;

        if (holds)
            omp_set_lock(&lock);
#pragma omp barrier
        if (holds)
            omp_compute(20);
        else
            omp_set_lock(&lock);
        omp_unset_lock(&lock);
#pragma omp barrier
    }
}

static void criticals(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp critical
        omp_compute(15);
#pragma omp barrier
    }
}

static void spin_locks(void)
{
    pthread_spinlock_t lock;

    pthread_spin_init(&lock, 0);
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        pthread_spin_lock(&lock);
        omp_compute(15);
        pthread_spin_unlock(&lock);
#pragma omp barrier
    }
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } ways[] = { { "barriers", barriers }, { "regions", regions },     { "tasks", tasks },
                 { "locks", locks },       { "criticals", criticals }, { "spin_locks", spin_locks } };

    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (argc > 1 && !strcmp(argv[1], ways[i].name))
            ways[i].run();
    }
    printf("%f %f\n", computed_ns / 1e9, now_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    return 0;
}
