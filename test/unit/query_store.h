/* Builds stores with SQL and asks them questions. */
#pragma once

#include "query/query.h"

/* A multiple of every tier's step: 2027-01-01T00:00:00Z. SQL given to these functions may write
 * it as T0, and a time in nanoseconds as NS(seconds). */
#define T0 INT64_C(1798761600)
#define ADMINISTRATOR 0

/* Node 1, observed for `seconds` from T0, in the 1 s tier only. The path may be ":memory:". */
sqlite3 *query_store_new(const char *path, int seconds);
void query_store_run(sqlite3 *db, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Fills the coarser tiers from the finest, for the windows that have closed by T0 + seconds. */
void query_store_roll_up(sqlite3 *db, int seconds);
/* Fills stack_tree, and stack_usage's closed windows and open 10 s ones, from two temporary tables:
 *   frame (hour_s, node, number, caller, location)
 *   sampled (time_s, series, event, cpu, frame, samples, amount, energy_uj, idle_uj)
 * The frame of unsampled time is NULL. */
void query_store_pack_stacks(sqlite3 *db);
/* Deletes what a tier has before T0 + seconds. */
void query_store_age(sqlite3 *db, int step_s, int seconds);

/* The words are a view and its parameters. */
json_t *query_store_try(sqlite3 *db, const struct caller *caller, const char *words,
                        GError **error);
json_t *query_store_ask(sqlite3 *db, uint32_t uid, const char *words);

/* Compares some columns of the answer with CSV, whose first line names them and whose lines end
 * with a semicolon. */
void assert_rows(sqlite3 *db, uint32_t uid, const char *words, const char *expected);
void assert_refused(sqlite3 *db, uint32_t uid, const char *words, enum error_code code,
                    const char *message);

/* The answer's `quality` as JSON text. */
char *query_store_quality(sqlite3 *db, uint32_t uid, const char *words);

#define assert_quality(db, words, part)                                                            \
    do {                                                                                           \
        g_autofree char *quality = query_store_quality(db, ADMINISTRATOR, words);                  \
        assert_contains(quality, part);                                                            \
    } while (0)
