/* Uses each OpenMP construct a known number of times, in a phase of its own, on teams of three. */
#include <assert.h>
#include <omp.h>
#include <phasor.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

#define TEAM 3

static _Atomic long sum;

static void barriers(void)
{
    for (int round = 0; round < 5; round++) {
#pragma omp parallel
        {
            sum += round;
#pragma omp barrier /* site: barrier */
            sum++;
        }
    }
}

static void loops(void)
{
    long total = 0;

#pragma omp parallel for schedule(dynamic, 2)
    for (int i = 0; i < 100; i++)
        sum += i;
#pragma omp parallel for schedule(guided)
    for (int i = 0; i < 100; i++)
        sum += i;
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < 100; i++)
        sum += i;
#pragma omp parallel sections
    {
#pragma omp section
        sum++;
#pragma omp section
        sum++;
    }
#pragma omp parallel reduction(task, + : total)
    {
#pragma omp task in_reduction(+ : total)
        total += 7;
    }
    assert(sum == 3 * 4950 + 2 && total == 7 * TEAM);
}

static void shares(void)
{
#pragma omp parallel
    {
        int copied = 0;

#pragma omp for schedule(dynamic)
        for (int i = 0; i < 10; i++)
            sum++;
#pragma omp sections
        {
#pragma omp section
            sum++;
        }
#pragma omp single copyprivate(copied)
        copied = 5;
        sum += copied;
    }
    assert(sum == 11 + 5 * TEAM);
}

static void nested(void)
{
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
        PHASOR_SCOPE("inner");
        for (int round = 0; round < 2; round++) {
#pragma omp parallel
            sum += round;
        }
    }
    omp_set_max_active_levels(1);
#pragma omp parallel if (sum < 0)
    sum++;
}

static void cancelled(void)
{
    assert(omp_get_cancellation());
#pragma omp parallel
    {
        if (omp_get_thread_num() == 1) {
#pragma omp cancel parallel
        }
#pragma omp barrier
        sum++;
    }
    assert(sum == 0);
}

static void locks(void)
{
    omp_lock_t lock;
    omp_nest_lock_t nest;
    long counts[3] = { 0 };

    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
#pragma omp parallel
    for (int i = 0; i < 100; i++) {
#pragma omp critical
        counts[0]++;
#pragma omp critical(named)
        counts[1]++;
        omp_set_lock(&lock); /* site: lock */
        omp_set_nest_lock(&nest);
        int depth = omp_test_nest_lock(&nest), again = omp_test_lock(&lock);

        omp_unset_lock(&lock);
        counts[2] += depth == 2 && !again;
        omp_unset_nest_lock(&nest);
        omp_unset_nest_lock(&nest);
    }
    assert(counts[0] == 300 && counts[1] == 300 && counts[2] == 300);
}

static long fibonacci(int n)
{
    long left, right;

    if (n < 2)
        return n;
#pragma omp task shared(left) /* site: task */
    left = fibonacci(n - 1);
#pragma omp task shared(right)
    right = fibonacci(n - 2);
#pragma omp taskwait
    return left + right;
}

static void recursive(void)
{
#pragma omp parallel
#pragma omp single nowait
    sum = fibonacci(18);
    assert(sum == 2584);
}

static void untied(void)
{
#pragma omp parallel
#pragma omp single nowait
    for (int i = 0; i < 50; i++) {
#pragma omp task untied
        for (int part = 0; part < 20; part++) {
            sum++;
#pragma omp taskyield
        }
    }
    assert(sum == 1000);
}

static void taskloops(void)
{
    long total = 0;

#pragma omp parallel
#pragma omp single nowait
    {
#pragma omp taskloop num_tasks(7) reduction(+ : total) /* site: taskloop */
        for (long i = 0; i < 100; i++)
            total += i;
#pragma omp taskloop num_tasks(5) if (0)
        for (unsigned long long i = 0; i < (unsigned long long)total; i++)
            sum++;
    }
    assert(total == 4950 && sum == 4950);
}

static void detached(void)
{
    omp_event_handle_t event = 0;

#pragma omp parallel
#pragma omp single
    {
#pragma omp task detach(event) depend(out : sum)
        {
            sum = 1;
            omp_fulfill_event(event);
        }
#pragma omp task depend(in : sum)
        sum = 10 * sum;
#pragma omp taskwait
    }
    assert(sum == 10);
}

#ifndef __clang__
void GOMP_parallel_start(void (*body)(void *), void *data, unsigned threads);
void GOMP_parallel_end(void);

static void add_one(void *unused)
{
    sum++;
}

/* As GCC 4.8 compiles a region. */
static void old(void)
{
    GOMP_parallel_start(add_one, NULL, 0);
    add_one(NULL);
    GOMP_parallel_end();
    assert(sum == TEAM);
}
#endif

/* Prints how long the region took. The workers wait at its end, and are then idle for longer. */
static void uneven(void)
{
    int64_t start_ns = now_ns(CLOCK_MONOTONIC);
    _Atomic int arrived = 0;

#pragma omp parallel
    if (omp_get_thread_num() == 0) {
        while (arrived < TEAM - 1)
            usleep(100);
        usleep(60000);
    } else {
        arrived++;
    }
    printf("%.6f\n", (now_ns(CLOCK_MONOTONIC) - start_ns) / 1e9);
    usleep(60000);
}

static void busy(void)
{
#pragma omp parallel
    {
#pragma omp task
        spin_cpu_ns(100000000);
    }
}

#define RUN(name) (sum = 0, phasor_begin(#name), name(), phasor_end())

int main(int argc, char **argv)
{
    omp_set_dynamic(0);
    omp_set_num_threads(TEAM);
    if (argc > 1 && strcmp(argv[1], "busy") == 0) {
        RUN(busy);
        return 0;
    }
    RUN(uneven);
    RUN(barriers);
    RUN(loops);
    RUN(shares);
    RUN(nested);
    RUN(cancelled);
    RUN(locks);
    RUN(recursive);
    RUN(untied);
    RUN(taskloops);
    if (argc == 1) /* libomp 14 takes no event from GCC's code */
        RUN(detached);
#ifndef __clang__
    RUN(old);
#endif
    RUN(uneven);
    return 0;
}
