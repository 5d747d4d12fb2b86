#include "unit.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "model/each.h"
#include "model/units.h"
#include "store/file.h"
#include "store_rig.h"

#define HOUR_S INT64_C(3600)
#define DAY_S (24 * HOUR_S)
#define MIB (INT64_C(1) << 20)

static bool is_disk_full;

/* Takes the place of the C library's. */
int statvfs(const char *path, struct statvfs *disk)
{
    *disk =
        (struct statvfs){ .f_frsize = MIB, .f_blocks = MIB, .f_bavail = is_disk_full ? 0 : MIB };
    return 0;
}

static int64_t disk_bytes(const struct store_rig *rig)
{
    g_autofree char *log_path = g_strconcat(rig->path, "-wal", NULL);
    struct stat file, log;

    assert_int_equal(stat(rig->path, &file), 0);
    return file.st_size + (stat(log_path, &log) == 0 ? log.st_size : 0);
}

static void assert_no_dangling_id(const struct store_rig *rig)
{
    static const char *const links[][3] = {
        { "usage", "series", "series" },
        { "function_usage", "series", "series" },
        { "function_usage", "function", "function" },
        { "program_usage", "series", "series" },
        { "program_usage", "function", "function" },
        { "stack_usage", "series", "series" },
        { "program_stacks", "series", "series" },
        { "location", "function", "function" },
        { "phase_total", "series", "series" },
        { "loss", "process", "process" },
        { "series", "process", "process" },
        { "series", "path", "path" },
        { "path", "parent", "path" },
        { "function", "module", "module" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(links); i++) {
        g_autofree char *sql =
            g_strdup_printf("SELECT count(*) FROM %s WHERE %s AND %s NOT IN (SELECT id FROM %s)",
                            links[i][0], links[i][1], links[i][1], links[i][2]);

        if (store_rig_integer(rig, sql))
            fail_msg("not 0: %s", sql);
    }
}

static void test_totals_survive_roll_ups_gaps_restarts_and_a_clock_set_back(void **state)
{
    static const int steps_s[] = { 1, 1, 1, 1, 1, 0, 9, 9, 50, 500, 4000, -40, -2000, 2 * DAY_S };
    struct store_rig *rig = *state;
    int64_t seconds = 0;

    store_rig_start(rig);
    for (int i = 0; i < 150; i++) {
        seconds += steps_s[g_rand_int_range(rig->random, 0, G_N_ELEMENTS(steps_s))];
        if (i % 17 == 16)
            store_rig_start(rig);
        store_rig_write(rig, store_rig_window(rig, seconds, 1 + i % 4));
        store_rig_assert_totals(rig);
    }
    assert_true(seconds > 8 * DAY_S);
}

static void test_fine_windows_age_out_of_a_nodes_store(void **state)
{
    struct store_rig *rig = *state;

    store_rig_start(rig);
    for (int64_t seconds = 9; seconds < 10 * DAY_S; seconds *= 2)
        store_rig_write(rig, store_rig_window(rig, 10 * DAY_S - 10 * DAY_S * 9 / seconds, 1));
    store_rig_write(rig, store_rig_window(rig, 10 * DAY_S - 1, 1));
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM usage JOIN tier USING (step_s) "
                                            "WHERE time_s < kept_from_s"),
                     0);
    assert_int_equal(store_rig_integer(rig, "SELECT kept_from_s FROM tier WHERE step_s = 1"),
                     T0 + 10 * DAY_S - 300);
    assert_int_equal(store_rig_integer(rig, "SELECT kept_from_s FROM tier WHERE step_s = 600"),
                     T0 + 3 * DAY_S);
    store_rig_assert_totals(rig);
}

static void check_cap(struct store_rig *rig, int64_t max_bytes, int rows, int64_t step_s)
{
    rig->setup.retention.max_bytes = max_bytes;
    store_rig_start(rig);
    for (int i = 0; i < 150; i++) {
        store_rig_write(rig, store_rig_window(rig, i * step_s + 9, rows));
        assert_in_range(disk_bytes(rig), 0, max_bytes);
    }
    assert_in_range(disk_bytes(rig), max_bytes / 2, max_bytes);
    assert_no_dangling_id(rig);
}

static void test_small_store_stays_under_its_cap(void **state)
{
    check_cap(*state, MIB, 80, 1200);
    assert_in_range(store_rig_integer(*state, "SELECT count(*) FROM process WHERE id > 0"), 10,
                    149);
}

static void test_larger_store_drops_old_days_before_recent_detail(void **state)
{
    check_cap(*state, 4 * MIB, 200, 2 * HOUR_S);
    assert_true(store_rig_integer(*state, "SELECT min(kept_from_s) FROM tier") > T0);
    assert_true(store_rig_integer(*state, "SELECT count(*) FROM usage WHERE step_s = 1") > 0);
}

static void test_commands_file_gives_up_detail_but_no_totals(void **state)
{
    struct store_rig *rig = *state;

    rig->setup.retention.is_rolling = false;
    check_cap(rig, MIB, 30, 200);
    assert_true(store_rig_integer(rig, "SELECT kept_from_s FROM tier WHERE step_s = 1") > T0);
    store_rig_assert_totals(rig);
}

static void test_lowered_cap_shrinks_the_file_even_with_the_clock_set_back(void **state)
{
    struct store_rig *rig = *state;

    store_rig_start(rig);
    for (int i = 0; i < 60; i++)
        store_rig_write(rig, store_rig_window(rig, i * 2 * HOUR_S, 200));
    rig->setup.retention.max_bytes = MIB;
    store_rig_start(rig);
    assert_true(disk_bytes(rig) > MIB);
    for (int i = 0; i < 15; i++)
        store_rig_write(rig, store_rig_window(rig, i, 1));
    assert_in_range(disk_bytes(rig), 0, MIB);
    assert_no_dangling_id(rig);
}

static void test_store_on_a_full_disk_neither_grows_nor_shrinks(void **state)
{
    struct store_rig *rig = *state;
    int64_t pages = 0;

    store_rig_start(rig);
    for (int i = 0; i < 60; i++) {
        is_disk_full = i >= 30;
        store_rig_write(rig, store_rig_window(rig, i * 2 * HOUR_S, 200));
        if (i == 30)
            pages = store_rig_integer(rig, "PRAGMA page_count");
    }
    is_disk_full = false;
    assert_int_equal(store_rig_integer(rig, "PRAGMA page_count"), pages);
    assert_in_range(store_rig_integer(rig, "SELECT count(*) FROM observed WHERE step_s = 3600"), 15,
                    30);
    assert_no_dangling_id(rig);
}

static void test_endless_process_does_not_fill_the_store_with_old_names(void **state)
{
    struct store_rig *rig = *state;

    rig->setup.retention.max_bytes = MIB;
    store_rig_start(rig);
    for (int i = 0; i < 150; i++) {
        struct window *window = store_rig_window(rig, i * HOUR_S, 300);

        EACH (struct process_row, row, window->processes)
            row->end_ns = 0;
        store_rig_write(rig, window);
    }
    assert_in_range(disk_bytes(rig), 0, MIB);
    assert_no_dangling_id(rig);
}

static void test_allocation_that_ran_nothing_is_kept_as_long_as_its_hour(void **state)
{
    struct store_rig *rig = *state;

    rig->setup.retention.max_bytes = MIB;
    store_rig_start(rig);
    for (int i = 0; i < 40; i++) {
        struct window *window = store_rig_window(rig, i * HOUR_S, 300);
        struct job_row job = { i + 1, JOB_SLURM, .end_ns = window->time_s * NS_PER_S };

        g_array_append_val(window->jobs, job);
        store_rig_write(rig, window);
    }
    int64_t kept_from_s = store_rig_integer(rig, "SELECT min(kept_from_s) FROM tier");

    assert_true(kept_from_s > T0);
    assert_int_equal(store_rig_integer(rig, "SELECT min(end_ns) FROM job"), kept_from_s * NS_PER_S);
}

static void test_log_that_grew_behind_a_reader_shrinks_after_it(void **state)
{
    struct store_rig *rig = *state;

    rig->setup.retention.max_bytes = MIB;
    store_rig_start(rig);
    g_autoptr(sqlite3) reader = store_open_to_read(rig->path, NULL);

    assert_true(sql_exec(reader, "BEGIN; SELECT * FROM tier", NULL));
    for (int i = 0; i < 3; i++)
        store_rig_write(rig, store_rig_window(rig, i * HOUR_S, 1000));
    assert_true(disk_bytes(rig) > MIB);
    assert_true(sql_exec(reader, "COMMIT", NULL));
    store_rig_write(rig, store_rig_window(rig, 3 * HOUR_S, 1));
    assert_in_range(disk_bytes(rig), 0, MIB);
}

static int count_step(void *steps)
{
    ++*(int64_t *)steps;
    return 0;
}

static void test_forgetting_does_not_read_closed_windows(void **state)
{
    const int hours = 20000;
    g_autoptr(sqlite3) db = query_store_new(":memory:", hours);
    int64_t steps = 0;

    query_store_run(db,
                    "INSERT INTO usage SELECT 600, t, 1, 0, 0, 1, 1, 0, 0, 0, 0 FROM second;"
                    "INSERT INTO function_usage SELECT 3600, t, 1, 1, 0, 0, 1, 1, 0, 0, 0 "
                    "FROM second;"
                    "INSERT INTO phase_total SELECT 60, t, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0 "
                    "FROM second;"
                    "INSERT INTO series (process, thread, path) VALUES (1, 1, 0);"
                    "INSERT INTO function VALUES (1, 1, 0, 'f');"
                    "UPDATE tier SET closed_until_s = 2 * T0");
    sqlite3_progress_handler(db, 1, count_step, &steps);
    assert_true(sql_exec(db, sql_file("forget.sql"), NULL));
    assert_in_range(steps, 1, hours / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_totals_survive_roll_ups_gaps_restarts_and_a_clock_set_back),
        STORE_RIG_TEST(test_fine_windows_age_out_of_a_nodes_store),
        STORE_RIG_TEST(test_small_store_stays_under_its_cap),
        STORE_RIG_TEST(test_larger_store_drops_old_days_before_recent_detail),
        STORE_RIG_TEST(test_commands_file_gives_up_detail_but_no_totals),
        STORE_RIG_TEST(test_lowered_cap_shrinks_the_file_even_with_the_clock_set_back),
        STORE_RIG_TEST(test_store_on_a_full_disk_neither_grows_nor_shrinks),
        STORE_RIG_TEST(test_endless_process_does_not_fill_the_store_with_old_names),
        STORE_RIG_TEST(test_allocation_that_ran_nothing_is_kept_as_long_as_its_hour),
        STORE_RIG_TEST(test_log_that_grew_behind_a_reader_shrinks_after_it),
        cmocka_unit_test(test_forgetting_does_not_read_closed_windows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
