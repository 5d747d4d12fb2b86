/* The loops that the agent and LTTng-UST are both timed in. Whoever includes this first defines
 * BEGIN(name) and END(). */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static void loop_one_name(void)
{
    for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++) {
        BEGIN("solve");
        END();
    }
}

static void loop_nested(void)
{
    for (int i = 0; i < TURNS; i++) {
        BEGIN("step");
        BEGIN("solve");
        BEGIN("halo_exchange");
        END();
        BEGIN("sparse_matrix_vector_product_interior");
        END();
        END();
        END();
    }
}

static const char names[PAIRS_PER_TURN][16] = { "force_pair", "force_bond", "neighbours",
                                                "output" };

static void loop_alternating(void)
{
    for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++) {
        BEGIN(names[i % PAIRS_PER_TURN]);
        END();
    }
}

static void loop_reused_buffer(void)
{
    char buffer[sizeof names[0]];

    for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++) {
        memcpy(buffer, names[i % PAIRS_PER_TURN], sizeof buffer);
        BEGIN(buffer);
        END();
    }
}

/* The worst case: neither the address nor the order tells which name comes next. */
static void loop_shuffled_buffer(void)
{
    static uint64_t random = 1;
    char buffer[sizeof names[0]];

    for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        memcpy(buffer, names[(random >> 33) % PAIRS_PER_TURN], sizeof buffer);
        BEGIN(buffer);
        END();
    }
}

static const struct loop {
    const char *name;
    void (*run)(void);
} loops[] = {
    { "counter", loop_counter },
    { "one name", loop_one_name },
    { "nested", loop_nested },
    { "alternating", loop_alternating },
    { "reused buffer", loop_reused_buffer },
    { "shuffled buffer", loop_shuffled_buffer },
};

#define LOOPS (sizeof loops / sizeof loops[0])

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
static void time_loops(void)
{
    double costs_ns[LOOPS][BATCHES];

    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t i = 0; i < LOOPS; i++) {
            double start_ns = thread_cpu_ns();

            loops[i].run();
            costs_ns[i][batch] = (thread_cpu_ns() - start_ns) / (TURNS * PAIRS_PER_TURN);
        }
    }
    for (size_t i = 0; i < LOOPS; i++) {
        qsort(costs_ns[i], BATCHES, sizeof(double), compare_costs);
        printf("%s\t%.3f\n", loops[i].name, costs_ns[i][BATCHES / 2]);
    }
}
