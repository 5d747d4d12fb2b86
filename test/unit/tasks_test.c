/* Processes through fork, exec and exit, and the rows that they get. */
#include "script.h"

#include <errno.h>

static void start_command(uint32_t pid)
{
    script_shell(10, ALICE, NULL);
    script_spawn(10, pid, "a.out");
    script_look(pid, ALICE);
}

static void map_code(uint32_t pid, const char *path)
{
    script_record((struct record){ RECORD_MAPPING, .pid = pid, .tid = pid,
                                   .mapping = { 0x1000, 0x2000, .path = path } });
}

static void lose_records(uint32_t pid)
{
    script_record((struct record){ RECORD_LOST, .lost = 1 });
    assert_true(script.tasks.has_lost);
    tasks_find(&script.tasks, pid)->knows_threads = false;
}

static void test_fork_keeps_the_mappings_and_exec_drops_them(void **state)
{
    start_command(11);
    map_code(11, "/a.out");
    script_fork(11, 12);
    assert_string_equal(script_sample(12)->mapping->path, "/a.out");
    script_exec(12, "b.out");
    assert_null(script_sample(12)->mapping);
    assert_string_equal(script_sample(11)->mapping->path, "/a.out");
}

static void test_probed_mappings_name_that_processs_earlier_samples(void **state)
{
    g_autoptr(GPtrArray) mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_unref);

    script_sample(11);
    script_sample(12);
    struct probe probe = script_probe(12, (struct look){ ALICE });

    g_ptr_array_add(mappings, mapping_new(&(struct mapping_facts){ 0, 0x2000, .path = "/a" }, 0));
    probe.mappings = mappings;
    tasks_take_probe(&script.tasks, &probe, NULL);
    assert_null(g_array_index(script.batch.samples, struct sample, 0).mapping);
    assert_ptr_equal(g_array_index(script.batch.samples, struct sample, 1).mapping,
                     mappings->pdata[0]);
}

static void test_exec_starts_a_row_in_the_same_job(void **state)
{
    start_command(11);
    script_sample(11);
    script_close();
    struct process_row first = *script_row(11);

    script_exec(11, "b.out");
    script_close();
    assert_string_equal(script_row(11)->app, "b.out");
    assert_int_equal(script_row(11)->job, first.job);
    assert_int_equal(script_samples(script_row(11)), 0);
    assert_int_equal(script_samples(&first), 1);
    assert_int_equal(script_job(11)->end_ns, 0);
}

static void test_setuid_exec_is_private_without_a_probe_and_so_are_its_children(void **state)
{
    start_command(11);
    script_fork(11, 12);
    script_exec_setuid(12, "passwd");
    script_spawn(12, 13, "nscd");
    script_close();
    assert_true(script_row(12)->is_private);
    assert_true(script_row(13)->is_private);
    assert_int_equal(script_row(12)->end_ns, 0);
    assert_job(12, "n-11");
    script_exit(12);
    script_close();
    assert_int_not_equal(script_row(12)->end_ns, 0);
}

static void test_exec_by_another_thread_is_not_setuid(void **state)
{
    start_command(11);
    script_thread(11, 12);
    script_exit(11);
    script_exec(11, "b.out");
    script_close();
    assert_false(script_row(11)->is_private);
}

static void test_process_outlives_its_leader(void **state)
{
    start_command(11);
    script_thread(11, 12);
    script_exit(11);
    script_close();
    assert_int_equal(script_row(11)->end_ns, 0);
    script_exit_thread(11, 12);
    int64_t exit_ns = script.now_ns;

    script_close();
    assert_int_equal(script_row(11)->end_ns, exit_ns);
}

static void test_process_with_uncounted_threads_is_watched_until_a_probe_ends_it(void **state)
{
    script_look(11, ALICE, .name = "a.out");
    script.now_ns += TASK_YOUNG_NS;
    script_close();
    script_exit(11);
    int64_t exit_ns = script.now_ns;

    script_look_fails(11, -ETIMEDOUT);
    script_close();
    script_close();
    assert_true(tasks_find(&script.tasks, 11)->is_watched);
    assert_int_equal(script_row(11)->end_ns, 0);
    script_look_fails(11, -ESRCH);
    script_close();
    assert_int_equal(script_row(11)->end_ns, exit_ns);
}

static void test_reused_pid_is_another_process_even_if_the_exit_was_lost(void **state)
{
    start_command(11);
    script_close();
    int64_t job = script_row(11)->job;

    script_shell(20, BOB, NULL);
    script_spawn(20, 11, "b.out");
    script_close();
    assert_int_equal(script_row(11)->uid, BOB);
    assert_int_equal(script_job(11)->uid, BOB);
    assert_int_not_equal(g_array_index(script.jobs, struct job_row, job - 1).end_ns, 0);
}

static void test_ended_process_takes_no_samples_from_an_heir_whose_fork_was_lost(void **state)
{
    start_command(11);
    script_close();
    struct process_row first = *script_row(11);

    script_exit(11);
    script_sample_thread(11, 11, true);
    lose_records(11);
    script_sample(11);
    script_close();
    assert_int_equal(script_samples(&first), 1);
    assert_int_equal(script_samples(script_row(11)), 1);
    assert_int_equal(script_row(11)->uid, UID_UNKNOWN);
}

static void test_probe_tells_a_new_holder_of_a_pid_by_its_start(void **state)
{
    start_command(11);
    script_close();
    int64_t first = script_row(11)->id;

    lose_records(11);
    script_look(11, BOB, .start_ticks = 99);
    script_close();
    assert_int_equal(script_row(11)->uid, BOB);
    assert_int_equal(g_array_index(script.processes, struct process_row, first - 1).uid, ALICE);
}

static void test_probe_from_before_an_exec_says_nothing_about_the_new_program(void **state)
{
    start_command(11);
    struct probe probe = script_probe(11, (struct look){ ALICE });

    script_exec_setuid(11, "passwd");
    tasks_take_probe(&script.tasks, &probe, NULL);
    script_close();
    assert_string_equal(script_row(11)->app, "passwd");
    assert_true(script_row(11)->is_private);
}

static void test_probe_that_misses_a_process_leaves_its_end_to_the_record(void **state)
{
    start_command(11);
    script_look_fails(11, -ESRCH);
    script_close();
    assert_int_equal(script_row(11)->end_ns, 0);
}

static void test_younger_holder_of_the_parents_pid_is_no_parent(void **state)
{
    script_look(10, ALICE, .name = "a.out", .start_ticks = 9);
    script_look(11, ALICE, .name = "b.out", .start_ticks = 5, .parent = 10);
    script_look(12, ALICE, .name = "c.out", .start_ticks = 9, .parent = 10);
    script_close();
    assert_job(11, "n-11");
    assert_job(12, "n-10");
}

static void run_briefly(uint32_t parent, uint32_t pid, const char *name)
{
    script_spawn(parent, pid, name);
    script_sample(pid);
    script_exit(pid);
}

static void test_brief_processes_share_a_row_by_job_and_name(void **state)
{
    start_command(11);
    for (uint32_t pid = 100; pid < 200; pid++) {
        run_briefly(11, pid, pid % 4 ? "sed" : "awk");
        if (pid % 50 == 0)
            script_close();
    }
    script_close();
    assert_int_equal(script.processes->len, 3);
    EACH (struct process_row, row, script.processes) {
        assert_int_equal(row->job, script_row(11)->job);
        assert_int_equal(row->uid, ALICE);
        if (!row->pid)
            assert_int_equal(script_samples(row), strcmp(row->app, "sed") ? 25 : 75);
    }
}

static void test_brief_commands_are_no_jobs_and_users_share_no_pool(void **state)
{
    script_shell(10, ALICE, NULL);
    script_shell(20, BOB, NULL);
    run_briefly(10, 11, "ls");
    run_briefly(10, 12, "ls");
    run_briefly(20, 21, "ls");
    script_close();
    assert_int_equal(script.jobs->len, 0);
    assert_int_equal(script.processes->len, 2);
    EACH (struct process_row, row, script.processes)
        assert_int_equal(script_samples(row), row->uid == ALICE ? 2 : 1);
}

static void test_command_that_a_windows_edge_cuts_is_a_job_only_if_it_lasts(void **state)
{
    script_shell(10, ALICE, NULL);
    for (uint32_t pid = 11; pid <= 12; pid++) {
        script_spawn(10, pid, "a.out");
        script_look(pid, ALICE);
        script_sample(pid);
    }
    script_close_now();
    script_exit(11);
    script_close();
    assert_job(11, "");
    assert_job(12, "n-12");
    assert_int_equal(script.jobs->len, 1);
}

static void test_young_job_keeps_the_samples_of_its_brief_children(void **state)
{
    start_command(11);
    run_briefly(11, 12, "sed");
    script_close_now();
    assert_job(0, "n-11");
}

static void test_long_chain_of_forks_keeps_its_job(void **state)
{
    const uint32_t last = 50000;

    start_command(11);
    for (uint32_t pid = 11; pid < last; pid++) {
        script_fork(pid, pid + 1);
        script_exit(pid);
    }
    script_close();
    assert_job(last, "n-11");
    script_close();
    assert_int_equal(g_hash_table_size(script.tasks.by_pid), 2);
}

#define HISTORY_PIDS 24

static void look_at_random(GRand *random, uint32_t pid)
{
    static const char *const cgroups[] = { NULL, NULL, "/system.slice/a.service",
                                           "/slurm/uid_1000/job_7/step_0", "/pbspro/8" };
    static const uint32_t users[] = { ROOT, ALICE, ALICE, BOB };

    script_look(pid, users[g_rand_int(random) % 4], g_rand_int(random) % HISTORY_PIDS,
                g_rand_int(random) % HISTORY_PIDS, .cgroup = cgroups[g_rand_int(random) % 5],
                .shell = g_rand_int(random) % 4, .attempt = g_rand_int(random) % 8 == 0,
                .start_ticks = 1 + (g_rand_int(random) % 16 == 0),
                .is_private = g_rand_int(random) % 8 == 0);
}

/* Any record can follow any other, since those between may be lost. Returns the samples taken. */
static int step_at_random(GRand *random)
{
    uint32_t pid = g_rand_int_range(random, 1, HISTORY_PIDS);
    uint32_t other = 1 + (pid + g_rand_int_range(random, 0, HISTORY_PIDS - 2)) % (HISTORY_PIDS - 1);
    uint32_t choice = g_rand_int(random) % 32;

    if (choice < 8) {
        script_sample_thread(pid, pid, choice % 2);
        return 1;
    }
    if (choice < 12)
        script_fork(other, pid);
    else if (choice == 12)
        script_exec_setuid(pid, "sudo");
    else if (choice < 16)
        script_exec(pid, choice % 2 ? "bash" : "a.out");
    else if (choice < 20)
        script_exit(pid);
    else if (choice < 25)
        look_at_random(random, pid);
    else if (choice == 25)
        script_thread(pid, 100);
    else if (choice == 26)
        script_exit_thread(pid, 100);
    else if (choice == 27)
        map_code(pid, "/a.out");
    else if (choice == 28 && tasks_find(&script.tasks, pid))
        script_look_fails(pid, -ESRCH);
    else if (choice == 29)
        script.now_ns += 30 * NS_PER_MS;
    else if (choice == 30)
        script_close_now();
    return 0;
}

static void check_random_history(guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int64_t samples = 0;

    for (int step = 0; step < 2000; step++)
        samples += step_at_random(random);
    for (uint32_t pid = 1; pid < HISTORY_PIDS; pid++) {
        if (tasks_find(&script.tasks, pid))
            tasks_end(&script.tasks, tasks_find(&script.tasks, pid), script.now_ns);
    }
    script_close();
    EACH (struct process_row, row, script.processes) {
        samples -= script_samples(row);
        assert_in_range(row->end_ns, row->start_ns, script.now_ns);
    }
    assert_int_equal(samples, 0);
    EACH (struct job_row, row, script.jobs)
        assert_in_range(row->end_ns, MAX(row->start_ns, 1), script.now_ns);
    script_close();
    script_close();
    assert_int_equal(g_hash_table_size(script.tasks.by_pid), 0);
}

static void test_any_history_stores_each_sample_once_and_ends_all_that_it_began(void **state)
{
    for (guint32 seed = 0; seed < 50; seed++) {
        check_random_history(seed);
        script_tear_down(state);
        script_set_up(state);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_fork_keeps_the_mappings_and_exec_drops_them),
        script_test(test_probed_mappings_name_that_processs_earlier_samples),
        script_test(test_exec_starts_a_row_in_the_same_job),
        script_test(test_setuid_exec_is_private_without_a_probe_and_so_are_its_children),
        script_test(test_exec_by_another_thread_is_not_setuid),
        script_test(test_process_outlives_its_leader),
        script_test(test_process_with_uncounted_threads_is_watched_until_a_probe_ends_it),
        script_test(test_reused_pid_is_another_process_even_if_the_exit_was_lost),
        script_test(test_ended_process_takes_no_samples_from_an_heir_whose_fork_was_lost),
        script_test(test_probe_tells_a_new_holder_of_a_pid_by_its_start),
        script_test(test_probe_from_before_an_exec_says_nothing_about_the_new_program),
        script_test(test_probe_that_misses_a_process_leaves_its_end_to_the_record),
        script_test(test_younger_holder_of_the_parents_pid_is_no_parent),
        script_test(test_brief_processes_share_a_row_by_job_and_name),
        script_test(test_brief_commands_are_no_jobs_and_users_share_no_pool),
        script_test(test_command_that_a_windows_edge_cuts_is_a_job_only_if_it_lasts),
        script_test(test_young_job_keeps_the_samples_of_its_brief_children),
        script_test(test_long_chain_of_forks_keeps_its_job),
        script_test(test_any_history_stores_each_sample_once_and_ends_all_that_it_began),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
