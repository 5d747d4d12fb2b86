/* Times loops of begins and ends beside one that only reads the cycle counter as often. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ticks.h"

/* Every loop makes this many pairs in a turn. */
#define PAIRS_PER_TURN 4
#define TURNS 10000
#define BATCHES 25

static void loop_counter(void)
{
    for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++) {
        ticks_counter();
        ticks_counter();
    }
}

struct loop {
    const char *name;
    void (*run)(void);
};

static double thread_cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare_costs(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* Runs the loops in turn, and prints a line "NAME<tab>NS" with the median cost of a pair in each.
 */
static void time_loops(const struct loop *loops, size_t count)
{
    double costs_ns[count][BATCHES];

    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t i = 0; i < count; i++) {
            double start_ns = thread_cpu_ns();

            loops[i].run();
            costs_ns[i][batch] = (thread_cpu_ns() - start_ns) / (TURNS * PAIRS_PER_TURN);
        }
    }
    for (size_t i = 0; i < count; i++) {
        qsort(costs_ns[i], BATCHES, sizeof(double), compare_costs);
        printf("%s\t%.3f\n", loops[i].name, costs_ns[i][BATCHES / 2]);
    }
}
