/* Real agents and stray connections at the socket, and agents attached to scripted processes. */
#include "agent_rig.h"
#include "script.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "endpoints.h"

static struct sockaddr_un address = { AF_UNIX };
static struct agent_intake *intake;
static GArray *hellos;

static int set_up(void **state)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);

    rig_set_up(state);
    script_set_up(state);
    /* In place of the rig's own. */
    g_snprintf(address.sun_path, sizeof address.sun_path, "%s/" AGENT_SOCKET_NAME,
               g_getenv("PHASOR_RUN_DIR"));
    unlink(address.sun_path);
    g_assert(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    g_assert(listen(listener, 16) == 0);
    intake = agent_intake_new(listener, rig_clock());
    hellos = g_array_new(FALSE, FALSE, sizeof(struct agent_hello));
    return 0;
}

static int tear_down(void **state)
{
    g_array_unref(hellos);
    agent_intake_free(intake);
    script_tear_down(state);
    return rig_tear_down(state);
}

#define intake_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int dial(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    g_assert(fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

/* Sends a pipe's only writing end. The end that it returns hangs up once that has been closed. */
static int send_pipe(int connection, size_t data_bytes)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
    struct iovec data = { "x", data_bytes };
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control
    };
    struct cmsghdr *part = (void *)control;
    int ends[2];

    g_assert(pipe(ends) == 0);
    *part = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
    memcpy(CMSG_DATA(part), &ends[1], sizeof(int));
    assert_int_equal(sendmsg(connection, &message, 0), data_bytes);
    close(ends[1]);
    return ends[0];
}

static void await_hang_up(int fd)
{
    assert_int_equal(poll(&(struct pollfd){ fd }, 1, 60000), 1);
    close(fd);
}

static struct agent_hello take_hello(void)
{
    g_array_set_size(hellos, 0);
    agent_intake_take(intake, 0, hellos);
    assert_int_equal(hellos->len, 1);
    return g_array_index(hellos, struct agent_hello, 0);
}

static void greet(void)
{
    rig_call("set up");
    struct agent_hello hello = take_hello();

    tasks_take_hello(&script.tasks, &hello, script.now_ns);
}

/* Brings the script to the real time, which the agent goes by. */
static void catch_up(void)
{
    script.now_ns = rig_spin(20 * NS_PER_US);
    agent_clock_update(rig_clock());
}

static void start_self(uint32_t uid, bool is_namespaced)
{
    catch_up();
    script_spawn(1, getpid(), "a.out");
    script_look(getpid(), uid, .is_namespaced = is_namespaced);
}

static void test_hello_names_the_sender_as_the_kernel_does(void **state)
{
    rig_call("solve");
    struct agent_hello hello = take_hello();

    assert_int_equal(hello.pid, getpid());
    assert_int_equal(hello.uid, geteuid());
    assert_non_null(hello.reader);
    agent_reader_free(hello.reader);
}

static void test_silent_connection_holds_nobody_up_and_is_dropped_in_time(void **state)
{
    int silent = dial();

    rig_call("solve");
    agent_reader_free(take_hello().reader);
    assert_int_equal(poll(&(struct pollfd){ silent }, 1, 0), 0);
    agent_intake_take(intake, 3 * NS_PER_S, hellos);
    await_hang_up(silent);
}

static void test_wrong_descriptors_are_refused_and_closed_even_if_late(void **state)
{
    int connection = dial();

    agent_intake_take(intake, 0, hellos);
    assert_int_equal(hellos->len, 0);
    int first = send_pipe(connection, 1), unread = send_pipe(connection, 0);

    assert_null(take_hello().reader);
    await_hang_up(first);
    await_hang_up(unread);
    await_hang_up(connection);
}

static void test_phases_outlast_their_process_until_the_window_closes(void **state)
{
    start_self(geteuid(), false);
    greet();
    phasor_begin("solve");
    catch_up();
    script_sample_thread(getpid(), rig_tid(), false);
    script_exit(getpid());
    phasor_end();
    assert_int_equal(agents_count(script.tasks.agents), 0);
    script_close_now();
    const struct usage_row *usage = (void *)script.window->usage->data;

    assert_int_equal(usage->series.process, script_row(getpid())->id);
    assert_string_equal(usage->series.path->name, "solve");
    assert_int_equal(script.window->phases->len, 2);
}

static void test_threads_in_another_namespace_go_by_our_ids(void **state)
{
    const uint32_t outer_tid = rig_tid() + 1000;
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread_ids));

    start_self(geteuid(), true);
    greet();
    phasor_begin("solve");
    catch_up();
    assert_true(script_sample_thread(getpid(), outer_tid, false)->is_unplaced);
    g_array_append_val(threads, ((struct thread_ids){ outer_tid, rig_tid() }));
    agents_learn_threads(script.tasks.agents, tasks_find(&script.tasks, getpid())->process,
                         threads);
    assert_string_equal(script_sample_thread(getpid(), outer_tid, false)->path->name, "solve");
    phasor_end();
    script_close_now();
    assert_int_equal(script.window->phases->len, 2);
    EACH (struct phase_row, row, script.window->phases)
        assert_int_equal(row->total.tid, outer_tid);
}

static void test_agent_cannot_join_another_users_process(void **state)
{
    start_self(ALICE, false);
    rig_call("solve");
    struct agent_hello hello = take_hello();

    hello.uid = BOB;
    tasks_take_hello(&script.tasks, &hello, script.now_ns);
    assert_int_equal(agents_count(script.tasks.agents), 0);
}

static void test_agent_that_is_taken_in_after_its_exit_counts_as_a_loss(void **state)
{
    start_self(geteuid(), false);
    script_exit(getpid());
    greet();
    script_close_now();
    assert_int_equal(script.window->losses->len, 1);
    assert_int_equal(g_array_index(script.window->losses, struct loss_row, 0).kind,
                     LOSS_AGENT_UNREADABLE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        intake_test(test_hello_names_the_sender_as_the_kernel_does),
        intake_test(test_silent_connection_holds_nobody_up_and_is_dropped_in_time),
        intake_test(test_wrong_descriptors_are_refused_and_closed_even_if_late),
        intake_test(test_phases_outlast_their_process_until_the_window_closes),
        intake_test(test_threads_in_another_namespace_go_by_our_ids),
        intake_test(test_agent_cannot_join_another_users_process),
        intake_test(test_agent_that_is_taken_in_after_its_exit_counts_as_a_loss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
