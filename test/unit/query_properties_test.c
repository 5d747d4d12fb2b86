#include "unit.h"

#include "query_store.h"

#define SECONDS 7500
#define PROCESSES 24
#define PATHS 4
#define FRAMES 60
#define ALICE 1000

/* Each hour has a tree of its own, with recursion, cut stacks and unknown addresses. */
static void add_random_stacks(sqlite3 *db, GRand *random)
{
    query_store_run(db, "INSERT INTO module VALUES (2, '/n', 'n', '', 0);"
                        "INSERT INTO function VALUES (4, 2, 8, 'f'), (5, 2, 16, 'h');"
                        "INSERT INTO source_file VALUES (1, '/a/x.c'), (2, '/b/x.c');"
                        "INSERT INTO location SELECT t - T0 + 1, 1 + t %% 5, t - T0, t %% 3,"
                        "(t %% 3 > 0) * (1 + t %% 4), 0 FROM second LIMIT 12");
    for (int hour_s = 0; hour_s < SECONDS; hour_s += 3600) {
        for (int frame = 2; frame < 2 + FRAMES; frame++) {
            int caller = g_rand_int_range(random, frame % 9 ? MAX(frame - 6, 0) : 0, frame);

            query_store_run(db, "INSERT INTO frame VALUES (T0 + %d, 1, %d, %d, %d)", hour_s, frame,
                            frame % 25 ? caller : 1, g_rand_int_range(random, 0, 13));
        }
    }
    query_store_run(
        db,
        "INSERT INTO sampled SELECT time_s, series, 0, cpu, 2 + (samples + time_s) %% %d,"
        "samples, amount, energy_uj, idle_uj FROM usage WHERE step_s = 1",
        FRAMES);
    query_store_pack_stacks(db);
}

/* Six jobs of two users, whose processes are of either user and sometimes private. */
static sqlite3 *random_store(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    sqlite3 *db = query_store_new(":memory:", SECONDS);

    query_store_run(
        db,
        "INSERT INTO path VALUES (1, 0, 'a', 'user', 'a'), (2, 1, 'b', 'runtime', 'a'),"
        "(3, 2, 'a', 'user', 'a'); INSERT INTO module VALUES (1, '/m', 'm', '', 0);"
        "INSERT INTO function VALUES (1, 1, -1, NULL), (2, 1, 8, 'f'), (3, 1, 16, 'g');"
        "INSERT INTO domain VALUES (1, 1, 'package-0', 1, 0);"
        "INSERT INTO energy SELECT 1, t, 1, NS(1), 0, 5000000, 1000000, 0, 0, 0, 0, 0 FROM second;"
        "INSERT INTO job SELECT t - T0 + 1, 1, t - T0, 0, CASE WHEN t < T0 + 3 THEN 'slurm' "
        "ELSE 'command' END, 1000 + t %% 2, 'u' || (t %% 2), 'account' || (t %% 2),"
        "'1_' || (t - T0), NS(T0), NS(T0 + %d) FROM second LIMIT 6",
        SECONDS);
    for (int id = 1; id <= PROCESSES; id++) {
        int user = g_rand_int_range(random, 0, 2), job = g_rand_int_range(random, 1, 7);
        int is_private = g_rand_int_range(random, 0, 4) == 0;

        query_store_run(db,
                        "INSERT INTO process VALUES (%d, 1, %d, %d %% 2, %d, 1000 + %d, 'u%d', %d,"
                        "'app%d', %d %% 5, NS(T0), NS(T0 + %d), 0);"
                        "INSERT INTO series (id, process, thread, path) SELECT %d + t - T0, %d, %d,"
                        "t - T0 FROM second LIMIT %d;"
                        "INSERT INTO loss VALUES (1, T0 + %d, 1, %d, 'fallback_samples', %d)",
                        id, job, id, id, user, user, is_private, id % 7, id, SECONDS, id * PATHS,
                        id, id % 9, PATHS, id * 100, id, id);
    }
    for (int row = 0; row < 1500; row++) {
        int at_s = g_rand_int_range(random, 0, SECONDS), samples = g_rand_int_range(random, 1, 99);
        int series = g_rand_int_range(random, PATHS, PATHS * (PROCESSES + 1));

        query_store_run(
            db,
            "INSERT OR IGNORE INTO usage VALUES (1, T0 + %d, %d, 0, %d, %d, NS(%d), 7, 1, 0, 0)",
            at_s, series, row % 3, samples, samples);
    }
    query_store_run(db,
                    "INSERT INTO function_usage SELECT 10, time_s / 10 * 10, series, samples %% 4,"
                    "0, cpu, sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), 0 FROM usage "
                    "GROUP BY 2, 3, 4, 6;"
                    "INSERT INTO phase_total SELECT 1, time_s, series, 0, -1, cpu, samples,"
                    "amount, amount, 0, 0, 0, 0, 0, 0 FROM usage WHERE series %% 4");
    query_store_roll_up(db, SECONDS - 15);
    add_random_stacks(db, random);
    return db;
}

static int64_t sum_of(sqlite3 *db, const char *words, const char *column)
{
    json_auto_t *answer = query_store_ask(db, ADMINISTRATOR, words);
    const json_t *rows = json_object_get(answer, "rows");
    double sum = 0;

    for (size_t i = 0; i < json_array_size(rows); i++)
        sum += json_number_value(json_object_get(json_array_get(rows, i), column));
    return (int64_t)sum;
}

static int64_t samples_between(sqlite3 *db, int from_s, int to_s)
{
    g_autofree char *sql = g_strdup_printf(
        "SELECT total(samples) FROM usage WHERE step_s = 1 AND time_s - %d BETWEEN %d AND %d",
        (int)T0, from_s, to_s - 1);
    int64_t samples = 0;

    assert_true(sql_integer(db, sql, &samples, NULL));
    return samples;
}

static void test_any_range_equals_the_sum_of_its_seconds(void **state)
{
    g_autoptr(sqlite3) db = random_store(1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 60; round++) {
        int from_s = g_rand_int_range(random, 0, SECONDS);
        int to_s = g_rand_int_range(random, from_s, SECONDS + 500);
        g_autofree char *words =
            g_strdup_printf("usage from=%d to=%d%s", (int)T0 + from_s, (int)T0 + to_s,
                            round % 2 ? " by=time step=90" : "");

        assert_int_equal(sum_of(db, words, "samples"), samples_between(db, from_s, to_s));
    }
}

static void test_every_grouping_has_the_same_total_after_ageing(void **state)
{
    g_autoptr(sqlite3) db = random_store(2);
    int64_t samples = samples_between(db, 0, SECONDS), self_s = sum_of(db, "phases by=", "self_s");

    query_store_age(db, 1, SECONDS - 300);
    query_store_age(db, 10, SECONDS - 305);
    query_store_age(db, 60, 4444);
    query_store_age(db, 600, 3000);
    assert_true(samples > 0 && self_s > 0);
    assert_int_equal(sum_of(db, "jobs", "cpu_s"), samples);
    for (enum dimension_id a = 0; a < DIMENSIONS; a++) {
        for (enum dimension_id b = a; b < DIMENSIONS; b++) {
            uint64_t both = DIMENSION_BIT(a) | DIMENSION_BIT(b);
            const char *first = dimensions[a].column.name, *second = dimensions[b].column.name;
            g_autofree char *usage = g_strdup_printf("usage by=%s,%s", second, first);
            g_autofree char *phases = g_strdup_printf("phases by=%s,%s", first, second);
            g_autofree char *stacks = g_strdup_printf("stacks by=%s,%s", first, second);

            if ((view_stacks.groups & both) == both && (a + b) % 3 == 0)
                assert_int_equal(sum_of(db, stacks, "cpu_s"), samples);
            if ((view_usage.groups & both) == both)
                assert_int_equal(sum_of(db, usage, "cpu_s"), samples);
            if ((view_phases.groups & both) == both)
                assert_int_equal(sum_of(db, phases, "self_s"), self_s);
        }
    }
}

/* A row for each frame of each sample's stack, with the dimensions spelled out anew. */
static const char walk_sql[] =
    "CREATE TEMP TABLE walk AS WITH RECURSIVE up (sample, hour_s, number, is_leaf) AS ("
    "SELECT rowid, time_s / 3600 * 3600, frame, 1 FROM sampled UNION ALL SELECT sample, hour_s,"
    "caller, 0 FROM up JOIN frame USING (hour_s, number) WHERE caller > 1) "
    "SELECT sample, is_leaf, samples, rank, m.name AS module, 'x.c:' || nullif(line, 0) AS line,"
    "CASE WHEN f.id = 1 THEN '[m]' ELSE coalesce(f.name, '[unknown]') END AS function "
    "FROM up JOIN frame USING (hour_s, number) JOIN sampled ON sampled.rowid = sample "
    "JOIN series s ON s.id = series JOIN process p ON p.id = s.process "
    "LEFT JOIN location l ON l.id = location LEFT JOIN function f ON f.id = l.function "
    "LEFT JOIN module m ON m.id = f.module";

static void assert_as_walked(sqlite3 *db, const char *a, const char *b, const char *filter,
                             const char *condition)
{
    g_autofree char *words = g_strdup_printf("stacks by=%s,%s sort=%s,%s %s", a, b, a, b, filter);
    g_autofree char *sql = g_strdup_printf(
        "SELECT printf('%%s,%%s,%%.1f,%%.1f;', a, b, sum(samples * is_leaf), sum(samples)) FROM ("
        "SELECT %s AS a, %s AS b, samples, max(is_leaf) AS is_leaf FROM walk WHERE sample IN ("
        "SELECT sample FROM walk WHERE %s) GROUP BY sample, a, b) "
        "GROUP BY a, b ORDER BY a IS NULL, a, b IS NULL, b",
        a, b, condition);
    g_autoptr(GString) expected = g_string_new(NULL);
    sqlite3_stmt *row = sql_prepare(db, sql, NULL);

    g_string_printf(expected, "%s,%s,cpu_s,inclusive_s;", a, b);
    while (sqlite3_step(row) == SQLITE_ROW)
        g_string_append(expected, (const char *)sqlite3_column_text(row, 0));
    sqlite3_finalize(row);
    assert_true(expected->len > 50);
    assert_rows(db, ADMINISTRATOR, words, expected->str);
}

static void test_self_and_inclusive_time_equal_a_walk_of_every_stack(void **state)
{
    for (guint32 seed = 1; seed <= 3; seed++) {
        g_autoptr(sqlite3) db = random_store(seed);

        query_store_run(db, "%s", walk_sql);
        assert_as_walked(db, "rank", "function", "limit=1000", "1");
        assert_as_walked(db, "function", "module", "rank=1", "rank = 1");
        assert_as_walked(db, "line", "rank", "function=h", "function = 'h'");
        assert_as_walked(db, "module", "rank", "function=f module=n",
                         "function = 'f' AND module = 'n'");
        assert_as_walked(db, "function", "line", "line=x.c:2", "line = 'x.c:2'");
    }
}

/* Every view, by each of its dimensions and with filters that would probe for others' rows. */
static char *everything_alice_can_ask(sqlite3 *db)
{
    static const char *const filters[] = {
        "limit=3",  "job=0",   "job=1",      "job=2",   "job=3",     "job=4",
        "job=5",    "job=1_0", "job=1_1",    "user=u1", "user=1001", "account=account1",
        "app=app3", "sort=x",  "function=h",
    };
    GString *text = g_string_new(NULL);

    for (const struct view *const *view = views; *view; view++) {
        for (size_t i = 0; i < DIMENSIONS + G_N_ELEMENTS(filters); i++) {
            g_autofree char *words =
                i < DIMENSIONS ? g_strconcat((*view)->name, " by=", dimensions[i].column.name, NULL)
                               : g_strconcat((*view)->name, " ", filters[i - DIMENSIONS], NULL);
            g_autoptr(GError) error = NULL;
            json_auto_t *answer =
                query_store_try(db, &(struct caller){ .uid = ALICE }, words, &error);

            g_string_append_printf(text, "%s: %s\n", words, error ? error->message : "");
            if (answer)
                formats[FORMAT_JSON].write(text, answer);
        }
    }
    return g_string_free(text, false);
}

static void test_users_answers_do_not_depend_on_others_rows(void **state)
{
    for (guint32 seed = 1; seed <= 4; seed++) {
        g_autoptr(sqlite3) db = random_store(seed);
        g_autofree char *with_others = everything_alice_can_ask(db);
        g_autofree char *alone = NULL;

        query_store_run(db,
                        "DELETE FROM process WHERE uid <> 1000 OR private;"
                        "DELETE FROM series WHERE process NOT IN (SELECT id FROM process);"
                        "DELETE FROM loss WHERE process NOT IN (SELECT id FROM process);"
                        "DELETE FROM usage WHERE series NOT IN (SELECT id FROM series);"
                        "DELETE FROM function_usage WHERE series NOT IN (SELECT id FROM series);"
                        "DELETE FROM stack_usage WHERE series NOT IN (SELECT id FROM series);"
                        "DELETE FROM program_stacks WHERE series NOT IN (SELECT id FROM series);"
                        "DELETE FROM phase_total WHERE series NOT IN (SELECT id FROM series);"
                        "DELETE FROM job WHERE (uid <> 1000 OR kind = 'command') "
                        "AND id NOT IN (SELECT job FROM process);"
                        "UPDATE job SET user = 'x', account = 'x', alias = NULL, start_ns = 1,"
                        "end_ns = NULL WHERE uid <> 1000");
        alone = everything_alice_can_ask(db);
        assert_contains(alone, "\"user\": \"u0\"");
        assert_string_equal(with_others, alone);
    }
}

/* Counts the rows that finished statements read outside any index. */
static int count_full_scans(unsigned type, void *steps, void *statement, void *elapsed)
{
    /* The tables `tier` and `source` are read whole, and have a few rows. */
    if (!strstr(sqlite3_sql(statement), "FROM tier") &&
        !strstr(sqlite3_sql(statement), "FROM source"))
        *(int *)steps += sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_FULLSCAN_STEP, true);
    return 0;
}

static void test_one_jobs_views_scan_no_whole_table(void **state)
{
    g_autoptr(sqlite3) db = random_store(1);
    int steps = 0;

    sqlite3_trace_v2(db, SQLITE_TRACE_PROFILE, count_full_scans, &steps);
    json_decref(query_store_ask(db, ALICE, "usage job=0 by=user,function,cpu"));
    json_decref(query_store_ask(db, ADMINISTRATOR, "phases job=1_1"));
    json_decref(query_store_ask(db, ALICE, "stacks job=0 by=stack,line"));
    json_decref(query_store_ask(db, ALICE, "jobs job=0"));
    assert_int_equal(steps, 0);
    json_decref(query_store_ask(db, ALICE, "jobs"));
    assert_int_not_equal(steps, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_range_equals_the_sum_of_its_seconds),
        cmocka_unit_test(test_every_grouping_has_the_same_total_after_ageing),
        cmocka_unit_test(test_self_and_inclusive_time_equal_a_walk_of_every_stack),
        cmocka_unit_test(test_users_answers_do_not_depend_on_others_rows),
        cmocka_unit_test(test_one_jobs_views_scan_no_whole_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
