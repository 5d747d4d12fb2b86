/* A store in a temporary folder, and random windows whose totals are known. */
#pragma once

#include "query_store.h"
#include "store/writer.h"

#define STORE_RIG_TEST(name) cmocka_unit_test_setup_teardown(name, store_rig_new, store_rig_free)
#define STORE_RIG_UID 4001

struct store_rig {
    char *folder, *path;
    struct writer_setup setup;
    struct writer *writer;
    struct resumption resumption;
    GRand *random;
    int64_t last_process;
    /* Of all the windows made so far. */
    int64_t samples, mpi_samples, cpu_ns, unsampled_ns, energy_uj, calls, lost_samples;
};

int store_rig_new(void **state);
int store_rig_free(void **state);

/* Starts a writer with rig->setup, in place of any earlier one. */
void store_rig_start(struct store_rig *rig);

/* A window with nothing but its event, that many seconds after T0. */
struct window *store_rig_empty_window(int64_t seconds);
/* A window with a process that starts and ends in it. */
struct window *store_rig_window(struct store_rig *rig, int64_t seconds, int rows);
/* Frees the window. */
void store_rig_write(struct store_rig *rig, struct window *window);

int64_t store_rig_integer(const struct store_rig *rig, const char *sql);
/* The sum of a column, or the figure under `quality` if the rows lack it. */
double store_rig_ask(const struct store_rig *rig, uint32_t uid, const char *words,
                     const char *column);
/* Every view gives the totals of the windows made so far. */
void store_rig_assert_totals(const struct store_rig *rig);
