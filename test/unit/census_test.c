/* The census, on this test's own process and its parent. */
#include "script.h"

#include <unistd.h>

#include "collect/census.h"
#include "collect/clocks.h"

/* Starts a collector that takes the test for phasord, with all stored rows as still running. */
static void restart(void)
{
    g_autoptr(Opener) opener = opener_new_local("/sys");
    struct resumption resumption = { .jobs = script.jobs, .processes = script.processes };

    script.now_ns = clock_raw_ns();
    script_restart(false);
    script.tasks.epoch_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_raw_ns();
    census_take(&script.tasks, opener, &resumption, getpid());
    script.now_ns = clock_raw_ns();
    script_sample(getpid());
    script_close();
}

static void test_daemons_ancestors_are_marked_and_it_is_not(void **state)
{
    restart();
    assert_true(tasks_find(&script.tasks, getppid())->process->launches_daemon);
    assert_false(tasks_find(&script.tasks, getpid())->process->launches_daemon);
    assert_int_equal(script_row(getpid())->uid, getuid());
    assert_string_equal(script_row(getpid())->app, "census_test");
}

static void test_process_goes_on_under_its_row_and_job(void **state)
{
    restart();
    struct process_row before = *script_row(getpid());

    restart();
    assert_int_equal(script_row(getpid())->id, before.id);
    assert_int_equal(script_row(getpid())->job, before.job);
    assert_int_equal(script_row(getpid())->start_ns, before.start_ns);
    assert_int_equal(script_samples(&before), 2);
}

static void test_row_of_an_earlier_holder_of_the_pid_is_left_alone(void **state)
{
    restart();
    struct process_row before = *script_row(getpid());

    g_array_index(script.processes, struct process_row, before.id - 1).start_ticks--;
    restart();
    assert_int_equal(script_samples(&before), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_daemons_ancestors_are_marked_and_it_is_not),
        script_test(test_process_goes_on_under_its_row_and_job),
        script_test(test_row_of_an_earlier_holder_of_the_pid_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
