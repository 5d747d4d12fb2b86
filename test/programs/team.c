/* An OpenMP team of two that computes and waits in the way that its argument names. It prints the
 * CPU time that it computed for, that it took to acquire locks, and all of it. */
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "spin.h"

#define ROUNDS 10

static _Atomic int64_t computed_ns, acquiring_ns;

/* Not static, so that the compiler keeps its name. */
void compute(int64_t cpu_ms);
__attribute__((noinline)) void compute(int64_t cpu_ms)
{
    computed_ns += spin_cpu_ns(cpu_ms * 1000000);
}

/* Goes before and after taking a lock, with a sign of -1 and 1. */
static void count_acquiring(int sign)
{
    acquiring_ns += sign * now_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void barriers(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        compute(omp_get_thread_num() == round % 2 ? 25 : 5);
#pragma omp barrier
    }
}

static void regions(void)
{
    for (int round = 0; round < ROUNDS; round++) {
#pragma omp parallel num_threads(2)
        compute(omp_get_thread_num() ? 5 : 15);
        compute(10);
    }
}

static void tasks(void)
{
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int round = 0; round < 2 * ROUNDS; round++) {
#pragma omp task
        compute(15);
    }
}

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
        if (holds) {
            compute(20);
        } else {
            count_acquiring(-1);
            omp_set_lock(&lock);
            count_acquiring(1);
        }
        omp_unset_lock(&lock);
#pragma omp barrier
    }
}

static void criticals(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        count_acquiring(-1);
#pragma omp critical
        {
            count_acquiring(1);
            compute(15);
        }
#pragma omp barrier
    }
}

static void spin_locks(void)
{
    pthread_spinlock_t lock;

    pthread_spin_init(&lock, 0);
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        count_acquiring(-1);
        pthread_spin_lock(&lock);
        count_acquiring(1);
        compute(15);
        pthread_spin_unlock(&lock);
#pragma omp barrier
    }
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        { "barriers", barriers }, { "regions", regions },     { "tasks", tasks },
        { "locks", locks },       { "criticals", criticals }, { "spin_locks", spin_locks }
    };

    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (argc > 1 && !strcmp(argv[1], ways[i].name))
            ways[i].run();
    }
    printf("%f %f %f\n", computed_ns / 1e9, acquiring_ns / 1e9,
           now_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    return 0;
}
