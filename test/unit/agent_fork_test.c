#include "agent_rig.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void assert_exits_well(pid_t child)
{
    int status;

    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void test_forked_child_goes_on_in_the_open_phases_with_its_own_totals(void **state)
{
    struct rig_collector *parent = rig_start();
    phasor_begin("outer");
    phasor_begin("inner");
    rig_call("before");
    g_usleep(20000);

    uint64_t before_ns = ticks_nanoseconds();
    pid_t pid = fork();
    if (pid == 0) {
        g_usleep(2000);
        phasor_end();
        rig_call("child");
        phasor_end();
        _exit(0);
    }
    assert_exits_well(pid);
    uint64_t lived_ns = ticks_nanoseconds() - before_ns;
    phasor_end();
    phasor_end();

    struct rig_collector *child = rig_attach();
    rig_read(child);
    rig_read(parent);
    assert_int_not_equal(agent_reader_id(child->reader), agent_reader_id(parent->reader));
    assert_between(agent_reader_created_ns(child->reader) - before_ns, 2 * NS_PER_MS, lived_ns);
    assert_int_equal(rig_calls(child, NULL), 1);
    assert_int_equal(rig_sum(child, "outer/child", pid).calls, 1);
    assert_between(rig_wall_ns(child, "outer/inner"), 2 * NS_PER_MS, lived_ns);
    assert_int_equal(rig_calls(parent, NULL), 4);
    assert_int_equal(rig_all_losses(parent) + rig_all_losses(child), 0);
}

static void test_phases_pass_through_a_child_that_never_uses_the_agent(void **state)
{
    rig_start();
    phasor_begin("outer");
    pid_t pid = fork();
    if (pid == 0) {
        int status = 0;

        if (fork() == 0)
            rig_call("grandchild");
        else
            wait(&status);
        _exit(status != 0);
    }
    assert_exits_well(pid);

    struct rig_collector *grandchild = rig_attach();
    assert_int_equal(rig_receive(), -1);
    rig_read(grandchild);
    assert_int_equal(rig_calls(grandchild, "outer/grandchild"), 1);
}

static void test_child_forked_without_handlers_leaves_its_parent_alone(void **state)
{
    struct rig_collector *parent = rig_start();
    pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

    if (pid == 0) {
        rig_call("set up");
        _exit(0);
    }
    assert_exits_well(pid);

    struct rig_collector *child = rig_attach();
    rig_read(parent);
    rig_read(child);
    assert_int_equal(rig_calls(parent, NULL), 1);
    assert_int_equal(rig_calls(child, NULL), 1);
}

static void test_process_killed_anywhere_has_its_phases_ended_then(void **state)
{
    for (int round = 0; round < 20; round++) {
        uint64_t before_ns = ticks_nanoseconds();
        int ready[2];
        char byte;

        assert_return_code(pipe(ready), errno);
        pid_t pid = fork();
        if (pid == 0) {
            phasor_begin("outer");
            close(ready[1]);
            for (;;)
                rig_call("inner");
        }
        close(ready[1]);
        assert_int_equal(read(ready[0], &byte, 1), 0);
        close(ready[0]);
        uint64_t begun_ns = ticks_nanoseconds();
        g_usleep(1000);
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        uint64_t ended_ns = ticks_nanoseconds();
        g_usleep(3000);

        struct rig_collector *collector = rig_attach();
        rig_read_ended(collector, ended_ns);
        assert_between(rig_wall_ns(collector, "outer"), ended_ns - begun_ns, ended_ns - before_ns);
        assert_near(rig_sum(collector, NULL, pid).self_ns, rig_wall_ns(collector, "outer"), 2);
        assert_int_equal(rig_all_losses(collector), 0);
    }
}

/* To a reader, a process that calls _exit() is a thread that runs no destructor. */
static void test_exit_that_only_the_kernel_saw_holds_across_a_restart(void **state)
{
    uint64_t before_ns = ticks_nanoseconds();
    pid_t pid = fork();

    if (pid == 0) {
        phasor_begin("open");
        _exit(0);
    }
    assert_exits_well(pid);
    uint64_t ended_ns = ticks_nanoseconds();
    rig_spin(ended_ns - before_ns);

    struct rig_collector *first = rig_attach(), *second = rig_collector_for(first->fd);
    agent_clock_update(rig_clock());
    agent_reader_thread_exited(first->reader, pid, ended_ns);
    rig_read(first);
    assert_between(rig_wall_ns(first, "open"), 1, ended_ns - before_ns);

    agent_reader_resume(second->reader, (struct phase_cursor *)first->cursors->data,
                        first->cursors->len);
    rig_read(second);
    assert_int_equal(second->totals->len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_forked_child_goes_on_in_the_open_phases_with_its_own_totals),
        rig_test(test_phases_pass_through_a_child_that_never_uses_the_agent),
        rig_test(test_child_forked_without_handlers_leaves_its_parent_alone),
        rig_test(test_process_killed_anywhere_has_its_phases_ended_then),
        rig_test(test_exit_that_only_the_kernel_saw_holds_across_a_restart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
