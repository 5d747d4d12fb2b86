/* The rules of docs/jobs.md. */
#include "script.h"

#define SSHD "/system.slice/sshd.service"
#define SLURM "/system.slice/slurmstepd.scope/"

static void test_each_command_of_a_shell_is_a_job_with_its_descendants(void **state)
{
    script_shell(10, ALICE, NULL);
    script_spawn(10, 11, "make");
    script_spawn(11, 12, "sh");
    script_look(12, ALICE, .group = 11, .shell = SHELL_INLINE);
    script_spawn(12, 13, "cc");
    script_spawn(10, 14, "vi");
    script_close();
    assert_job(10, "");
    assert_job(11, "n-11");
    assert_job(13, "n-11");
    assert_job(14, "n-14");
    assert_int_equal(script_job(13)->uid, ALICE);
    assert_int_equal(script.jobs->len, 2);
}

static void test_job_ends_with_its_last_process(void **state)
{
    script_shell(10, ALICE, NULL);
    script_spawn(10, 11, "nohup");
    script_fork(11, 12);
    script_close();
    script_exit(11);
    script_close();
    assert_int_equal(script_job(12)->end_ns, 0);
    script_exit(12);
    script_close();
    assert_int_equal(script_job(12)->end_ns, script_row(12)->end_ns);
    assert_int_equal(script_job(12)->start_ns, script_row(11)->start_ns);
}

static void test_pipeline_is_one_job_whichever_command_starts_first(void **state)
{
    script_shell(10, ALICE, NULL);
    for (uint32_t pid = 11; pid <= 13; pid++)
        script_fork(10, pid);
    for (uint32_t pid = 13; pid >= 11; pid--) {
        script_exec(pid, "sort");
        script_look(pid, ALICE, .group = 11);
    }
    script_close();
    assert_int_equal(script.jobs->len, 1);
    for (uint32_t pid = 11; pid <= 13; pid++)
        assert_job(pid, "n-11");
}

static void test_pipeline_that_starts_with_a_builtin_is_one_job(void **state)
{
    script_shell(10, ALICE, NULL);
    script_fork(10, 11);
    script_exit(11);
    for (uint32_t pid = 12; pid <= 13; pid++) {
        script_spawn(10, pid, "sort");
        script_look(pid, ALICE, .group = 11);
    }
    script_close();
    assert_job(13, "n-11");
    assert_int_equal(script.jobs->len, 1);
}

static void test_pipeline_keeps_a_process_that_is_sampled_after_its_end(void **state)
{
    script_shell(10, ALICE, NULL);
    script_spawn(10, 11, "cat");
    script_spawn(10, 12, "sort");
    script_look(12, ALICE, .group = 11);
    script_close();
    script_exit(11);
    script_exit(12);
    script_close_now();
    script_sample_thread(12, 12, true);
    script_close();
    assert_job(12, "n-11");
    assert_int_equal(script.jobs->len, 1);
}

static void test_subshell_with_its_own_group_is_a_job(void **state)
{
    script_shell(10, ALICE, NULL);
    script_fork(10, 11);
    script_look(11, ALICE, .shell = SHELL_INTERACTIVE);
    script_spawn(11, 12, "a.out");
    script_close();
    assert_job(12, "n-11");
}

static void test_interactive_shell_inside_a_job_starts_jobs_of_its_own(void **state)
{
    script_look(10, ALICE, .name = "tmux");
    script_spawn(10, 11, "zsh");
    script_look(11, ALICE, .shell = SHELL_INTERACTIVE);
    script_spawn(11, 12, "a.out");
    script_close();
    assert_job(10, "n-10");
    assert_job(11, "");
    assert_job(12, "n-12");
}

static void test_lone_shell_is_a_prompt_unless_it_runs_a_script(void **state)
{
    script_look(10, ALICE, .name = "sh", .shell = SHELL_INLINE);
    script_spawn(10, 11, "sh");
    script_look(11, ALICE, .group = 10, .shell = SHELL_INLINE);
    script_spawn(11, 12, "a.out");
    script_look(20, ALICE, .name = "sh", .shell = SHELL_SCRIPT);
    script_spawn(20, 21, "a.out");
    script_close();
    assert_job(10, "");
    assert_job(12, "n-11");
    assert_job(21, "n-20");
}

static void test_commands_beside_the_daemon_are_separate_jobs_in_any_pipeline(void **state)
{
    script_shell(10, ALICE, SSHD);
    script_spawn(10, 11, "yes");
    script_spawn(10, 12, "pytest");
    tasks_find(&script.tasks, 12)->process->launches_daemon = true;
    script_spawn(12, 13, "a.out");
    script_spawn(12, 14, "a.out");
    for (uint32_t pid = 11; pid <= 14; pid++)
        script_look(pid, ALICE, .group = 11, .cgroup = SSHD);
    script_close();
    assert_job(12, "");
    assert_job(13, "n-13");
    assert_job(14, "n-14");
}

static void test_service_is_one_job_but_for_logins_in_it(void **state)
{
    script_look(10, ROOT, .name = "sshd", .cgroup = SSHD);
    script_spawn(10, 11, "sshd-session");
    script_spawn(11, 12, "bash");
    script_shell(12, ALICE, SSHD);
    script_spawn(12, 13, "a.out");
    script_look(13, ALICE, .cgroup = SSHD);
    script_close();
    assert_job(11, "sshd.service");
    assert_int_equal(script_job(11)->uid, ROOT);
    assert_job(13, "n-13");
}

static void test_change_of_user_starts_a_job_but_setuid_does_not(void **state)
{
    script_shell(10, ALICE, NULL);
    script_spawn(10, 11, "make");
    script_spawn(11, 12, "sudo");
    script_look(12, ROOT, .is_private = true);
    script_spawn(12, 13, "a.out");
    script_look(13, BOB);
    script_close();
    assert_job(12, "n-11");
    assert_true(script_row(12)->is_private);
    assert_job(13, "n-13");
    assert_int_equal(script_job(13)->uid, BOB);
    assert_int_equal(script_job(11)->uid, ALICE);
}

static void test_leader_that_drops_privileges_does_not_give_its_job_away(void **state)
{
    script_shell(10, ROOT, NULL);
    script_spawn(10, 11, "server");
    script_spawn(11, 12, "monitor");
    script_close();
    script_look(11, BOB, .is_private = true);
    script_close();
    assert_job(12, "n-11");
    assert_int_equal(script_job(12)->uid, ROOT);
}

static void test_process_group_of_another_user_gives_no_place_in_their_job(void **state)
{
    script_shell(10, ALICE, NULL);
    script_shell(20, BOB, NULL);
    script_spawn(10, 11, "a.out");
    script_spawn(20, 21, "a.out");
    script_look(21, BOB, .group = 11);
    script_close();
    assert_job(21, "n-21");
}

static void test_allocation_holds_all_its_steps_and_is_its_first_users(void **state)
{
    script_look(10, ROOT, .name = "slurmstepd", .cgroup = SLURM "job_7/step_batch/slurm");
    script_look(11, BOB, .name = "sshd", .cgroup = SLURM "job_7/step_extern", .is_private = true);
    script_shell(12, ALICE, SLURM "job_7/step_batch/user/task_0");
    script_look(13, ALICE, .cgroup = SLURM "job_7/step_2/user/task_3", .rank = "3",
                .account = "physics", .alias = "5_2");
    script_spawn(13, 14, "gzip");
    script_look(15, BOB, .cgroup = SLURM "job_7/step_extern", .account = "x", .attempt = 4);
    script_close();
    assert_int_equal(script.jobs->len, 1);
    assert_job(12, "7");
    assert_int_equal(script_job(10)->uid, ALICE);
    assert_int_equal(script_job(10)->attempt, 0);
    assert_string_equal(script_job(10)->account, "physics");
    assert_string_equal(script_job(10)->alias, "5_2");
    assert_string_equal(script_row(12)->job_step, "batch");
    assert_string_equal(script_row(14)->job_step, "2");
    assert_int_equal(script_row(14)->rank, 3);
}

static void test_later_look_without_labels_or_cgroup_takes_nothing_away(void **state)
{
    script_look(10, ALICE, .cgroup = "/slurm/uid_1000/job_7", .rank = "3", .links_agent = true);
    script_look(10, ALICE);
    script_close();
    assert_job(10, "7");
    assert_int_equal(script_row(10)->rank, 3);
    assert_true(tasks_find(&script.tasks, 10)->process->facts->links_agent);
}

static void test_sluid_gives_way_to_the_step_daemons_job_id(void **state)
{
    script_look(11, ALICE, .cgroup = SLURM "sEKNKTV3WPV500/step_0/user/task_0");
    script_close();
    assert_job(11, "sEKNKTV3WPV500");
    script_look(10, ROOT, .cgroup = SLURM "sEKNKTV3WPV500/step_0/slurm", .slurm_job = 7);
    script_close();
    assert_job(11, "7");
    assert_int_equal(script.jobs->len, 1);
}

static void test_requeued_job_is_another_attempt_even_beside_the_last(void **state)
{
    script_look(10, ALICE, .cgroup = SLURM "job_7/step_batch");
    script_close();
    script_look(20, ALICE, .cgroup = SLURM "job_7/step_batch", .attempt = 1);
    script_look(21, ALICE, .cgroup = SLURM "job_7/step_0", .attempt = 1);
    script_sample(10);
    script_close();
    assert_int_equal(script_job(10)->attempt, 0);
    assert_int_equal(script_job(20)->attempt, 1);
    assert_ptr_equal(script_job(20), script_job(21));
}

/* As the census does for a process that it knows again. */
static void resume(uint32_t pid)
{
    struct process *process = tasks_find(&script.tasks, pid)->process;

    process->own_job = jobs_resume(script_job(pid));
    process->row.id = script_row(pid)->id;
    process->is_resumed = true;
}

static void test_allocation_resumes_even_if_a_newcomer_is_found_first(void **state)
{
    script_look(20, ALICE, .cgroup = SLURM "job_7/step_batch", .account = "physics");
    script_close();
    script_restart(false);
    script_look(10, ALICE, .cgroup = SLURM "job_7/step_0");
    script_look(20, ALICE, .cgroup = SLURM "job_7/step_batch");
    resume(20);
    script_close();
    assert_int_equal(script.jobs->len, 1);
    assert_string_equal(script_job(10)->account, "physics");
}

static void test_process_that_moved_during_a_restart_leaves_its_job(void **state)
{
    script_look(10, ROOT, .cgroup = SSHD);
    script_look(20, ROOT, .name = "server");
    script_close();
    script_restart(false);
    script_look(10, ROOT, .cgroup = "/system.slice/cron.service");
    script_look(20, BOB, .name = "server");
    resume(10);
    resume(20);
    script_close();
    assert_job(10, "cron.service");
    assert_int_equal(script_job(20)->uid, BOB);
    assert_int_equal(script.jobs->len, 4);
}

static void test_orphan_of_a_login_keeps_its_job_and_children_after_a_restart(void **state)
{
    script_shell(10, ALICE, SSHD);
    script_spawn(10, 11, "nohup");
    script_fork(11, 12);
    script_close();
    script_restart(false);
    script_look(12, ALICE, .cgroup = SSHD);
    resume(12);
    script_spawn(12, 13, "a.out");
    script_look(13, ALICE, .cgroup = SSHD);
    script_close();
    assert_job(12, "n-11");
    assert_job(13, "n-11");
}

static void test_tree_is_one_job_whatever_it_holds(void **state)
{
    script_restart(true);
    script_shell(10, ALICE, SSHD);
    script_spawn(10, 11, "a.out");
    script_look(11, BOB, .cgroup = SLURM "job_7");
    script_close();
    assert_job(10, "n-10");
    assert_job(11, "n-10");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_each_command_of_a_shell_is_a_job_with_its_descendants),
        script_test(test_job_ends_with_its_last_process),
        script_test(test_pipeline_is_one_job_whichever_command_starts_first),
        script_test(test_pipeline_that_starts_with_a_builtin_is_one_job),
        script_test(test_pipeline_keeps_a_process_that_is_sampled_after_its_end),
        script_test(test_subshell_with_its_own_group_is_a_job),
        script_test(test_interactive_shell_inside_a_job_starts_jobs_of_its_own),
        script_test(test_lone_shell_is_a_prompt_unless_it_runs_a_script),
        script_test(test_commands_beside_the_daemon_are_separate_jobs_in_any_pipeline),
        script_test(test_service_is_one_job_but_for_logins_in_it),
        script_test(test_change_of_user_starts_a_job_but_setuid_does_not),
        script_test(test_leader_that_drops_privileges_does_not_give_its_job_away),
        script_test(test_process_group_of_another_user_gives_no_place_in_their_job),
        script_test(test_allocation_holds_all_its_steps_and_is_its_first_users),
        script_test(test_later_look_without_labels_or_cgroup_takes_nothing_away),
        script_test(test_sluid_gives_way_to_the_step_daemons_job_id),
        script_test(test_requeued_job_is_another_attempt_even_beside_the_last),
        script_test(test_allocation_resumes_even_if_a_newcomer_is_found_first),
        script_test(test_process_that_moved_during_a_restart_leaves_its_job),
        script_test(test_orphan_of_a_login_keeps_its_job_and_children_after_a_restart),
        script_test(test_tree_is_one_job_whatever_it_holds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
