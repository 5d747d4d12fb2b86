/* The loops that the agent and LTTng-UST are both timed in. Whoever includes this first defines
 * BEGIN(name) and END(). */
#pragma once

#include <string.h>

#include "loop_timer.h"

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

static const struct loop loops[] = {
    { "counter", loop_counter },
    { "one name", loop_one_name },
    { "nested", loop_nested },
    { "alternating", loop_alternating },
    { "reused buffer", loop_reused_buffer },
    { "shuffled buffer", loop_shuffled_buffer },
};

#define LOOPS (sizeof loops / sizeof loops[0])
