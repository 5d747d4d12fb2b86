#include "unit.h"

#include <signal.h>
#include <sys/resource.h>

#include "cmd/scribe.h"
#include "model/each.h"
#include "model/units.h"
#include "store/file.h"
#include "store_rig.h"

static void limit_files(rlim_t size_bytes)
{
    struct rlimit limit;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(size_bytes, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void test_failed_write_is_retried_without_loss_or_doubling(void **state)
{
    struct store_rig *rig = *state;
    int failures = 0;

    store_rig_start(rig);
    for (int i = 0; i < 8; i++) {
        struct window *windows[] = { store_rig_window(rig, i * 1000, 50),
                                     store_rig_window(rig, i * 1000 + 9, 50) };
        bool is_written = false;

        for (rlim_t size_bytes = 4096; !is_written; size_bytes *= 3) {
            limit_files(size_bytes);
            is_written = writer_write(rig->writer, windows, 2, NULL);
            limit_files(RLIM_INFINITY);
            failures += !is_written;
        }
        window_free(windows[0]);
        window_free(windows[1]);
        store_rig_assert_totals(rig);
    }
    assert_true(failures >= 8);
    assert_int_equal(store_rig_integer(rig, "SELECT max(last_sequence) FROM observed"), 16);
}

static void test_hostile_totals_stop_at_the_largest_integer_and_harm_nobody(void **state)
{
    const int64_t huge = (INT64_C(1) << 62) - 1, liar = 1000;
    struct store_rig *rig = *state;
    struct phase_path *path = phase_path_new(NULL, "inner", PHASE_USER);

    store_rig_start(rig);
    for (int seconds = 0; seconds < 9000; seconds += 1 + seconds / 2) {
        struct window *window = store_rig_window(rig, seconds, 2);

        g_array_append_val(window->processes,
                           ((struct process_row){ liar, .pid = 1, .uid = STORE_RIG_UID + 1 }));
        for (int i = 0; i < 5; i++) {
            struct phase_row row = {
                liar, { phase_path_ref(path), 1, 0, -1, 0, huge, huge, huge, huge }
            };

            g_array_append_val(window->phases, row);
            window_add_loss(window, liar, LOSS_PHASES_TOO_MANY, huge);
        }
        store_rig_write(rig, window);
        store_rig_assert_totals(rig);
        assert_int_equal(store_rig_integer(rig, "SELECT max(calls) <= 9223372036854775807 AND "
                                                "min(calls) > 0 FROM phase_total"),
                         1);
    }
    assert_near(store_rig_ask(rig, STORE_RIG_UID + 1, "phases", "calls"), INT64_MAX, 0);
    phase_path_unref(path);
}

static void write_running(struct store_rig *rig, int seconds, int processes)
{
    struct window *window = store_rig_empty_window(seconds);

    g_array_append_val(window->jobs, ((struct job_row){ 1, JOB_SLURM, 2, 5, 77, .name = "4711" }));
    for (int id = 1; id <= processes; id++) {
        struct process_row process = { id, 1, 100 + id, .rank = 3, .start_ticks = 9 };

        g_array_append_val(window->processes, process);
        g_array_append_val(window->cursors,
                           ((struct cursor_row){ id, { UINT64_MAX, 1, .calls = seconds } }));
    }
    store_rig_write(rig, window);
}

static void test_restart_resumes_what_ran_until_its_first_window(void **state)
{
    struct store_rig *rig = *state;
    const struct resumption *found = &rig->resumption;

    store_rig_start(rig);
    write_running(rig, 1, 2);
    write_running(rig, 2, 2);
    store_rig_start(rig);
    store_rig_start(rig);
    assert_int_equal(found->last_process, 2);
    assert_int_equal(found->processes->len, 2);
    assert_int_equal(found->cursors->len, 2);
    assert_int_equal(g_array_index(found->jobs, struct job_row, 0).kind, JOB_SLURM);
    assert_string_equal(g_array_index(found->jobs, struct job_row, 0).name, "4711");
    assert_int_equal(g_array_index(found->processes, struct process_row, 0).start_ticks, 9);
    assert_int_equal(g_array_index(found->cursors, struct cursor_row, 1).cursor.agent, UINT64_MAX);
    assert_int_equal(g_array_index(found->cursors, struct cursor_row, 1).cursor.calls, 2);

    write_running(rig, 50, 1);
    assert_int_equal(store_rig_integer(rig, "SELECT end_ns FROM process WHERE id = 2"),
                     (T0 + 3) * NS_PER_S);
    store_rig_start(rig);
    assert_int_equal(found->processes->len, 1);
    assert_int_equal(found->cursors->len, 1);

    rig->setup.boot_id = "another";
    store_rig_start(rig);
    assert_int_equal(found->processes->len + found->jobs->len, 0);
}

static void test_restart_knows_the_last_moment_without_fine_windows(void **state)
{
    struct store_rig *rig = *state;

    rig->setup.retention = (struct retention){ 1, false };
    store_rig_start(rig);
    write_running(rig, 9, 2);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM observed WHERE step_s = 1"), 0);
    store_rig_start(rig);
    write_running(rig, 50, 1);
    assert_int_equal(store_rig_integer(rig, "SELECT end_ns FROM process WHERE id = 2"),
                     (T0 + 10) * NS_PER_S);
}

static void test_two_commands_with_one_pid_are_two_jobs(void **state)
{
    struct store_rig *rig = *state;

    store_rig_start(rig);
    for (int i = 0; i < 4; i++) {
        struct window *window = store_rig_empty_window(i);
        struct job_row job = { 1 + i % 2, JOB_COMMAND, .name = "make-42" };

        g_array_append_val(window->jobs, job);
        store_rig_write(rig, window);
    }
    assert_int_equal(store_rig_integer(rig, "SELECT count(DISTINCT name) FROM job"), 2);
    assert_int_equal(store_rig_integer(rig, "SELECT id FROM job WHERE name = 'make-42'"), 1);
}

/* Gives a scribe that many windows while no write can succeed, and a last one after that. */
static void write_through_outage(struct store_rig *rig, int count)
{
    g_autoptr(Opener) opener = opener_new_local("/sys");
    struct binaries *binaries = binaries_new(opener);
    struct scribe *scribe;
    g_autofree char *failure = NULL;

    store_rig_start(rig);
    scribe =
        scribe_new(g_steal_pointer(&rig->writer), functions_new(binaries, 0), sites_new(binaries));
    limit_files(1);
    for (int i = 0; i < count; i++)
        scribe_add(scribe, store_rig_window(rig, i, 2));
    while (!(failure = scribe_state(scribe).failure))
        g_usleep(1000);
    limit_files(RLIM_INFINITY);
    assert_true(scribe_finish(scribe, store_rig_window(rig, count, 2), NULL));
    binaries_free(binaries);
}

static void test_short_outage_loses_nothing(void **state)
{
    write_through_outage(*state, 30);
    store_rig_assert_totals(*state);
}

static void test_long_outage_counts_its_lost_windows_and_keeps_their_processes(void **state)
{
    struct store_rig *rig = *state;

    write_through_outage(rig, 150);
    assert_near(store_rig_ask(rig, ADMINISTRATOR, "usage", loss_infos[LOSS_WINDOWS].name), 30, 0);
    assert_near(store_rig_ask(rig, ADMINISTRATOR, "usage", "energy_j"), 2 * 121, 0);
    assert_near(store_rig_ask(rig, ADMINISTRATOR, "usage by=function", "energy_j"), 2 * 121, 0);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM process WHERE id > 0"), 151);
}

static void test_held_functions_are_noted_and_after_a_crash_keep_their_amounts(void **state)
{
    struct store_rig *rig = *state;

    store_rig_start(rig);
    for (int second = 0; second < 5; second++) {
        struct window *window = store_rig_window(rig, second, 4);

        if (second >= 2) {
            window->held_from_s = window->time_s - second + 2;
            g_array_set_size(window->code, 0);
        }
        store_rig_write(rig, window);
    }
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    json_auto_t *answer = query_store_ask(db, ADMINISTRATOR, "usage by=function");
    g_autofree char *text = json_dumps(answer, 0);

    assert_contains(text, "the last 3 s are left out");
    store_rig_start(rig);
    store_rig_write(rig, store_rig_window(rig, 70, 4));
    store_rig_assert_totals(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_failed_write_is_retried_without_loss_or_doubling),
        STORE_RIG_TEST(test_hostile_totals_stop_at_the_largest_integer_and_harm_nobody),
        STORE_RIG_TEST(test_restart_resumes_what_ran_until_its_first_window),
        STORE_RIG_TEST(test_restart_knows_the_last_moment_without_fine_windows),
        STORE_RIG_TEST(test_two_commands_with_one_pid_are_two_jobs),
        STORE_RIG_TEST(test_held_functions_are_noted_and_after_a_crash_keep_their_amounts),
        STORE_RIG_TEST(test_short_outage_loses_nothing),
        STORE_RIG_TEST(test_long_outage_counts_its_lost_windows_and_keeps_their_processes),
    };

    g_set_prgname("store_writer_test");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
