#include "unit.h"

#include <linux/perf_event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "opener/channel.h"
#include "opener/descriptor.h"
#include "opener/operations.h"
#include "opener/supervisor.h"
#include "opener_rig.h"

static int inspect(struct opener *opener, pid_t pid)
{
    struct process_facts facts;

    return opener_inspect(opener, pid, false, &facts);
}

static int exchange(int fd, const void *request, size_t size_bytes)
{
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result = 0;

    assert_int_equal(channel_send_request(fd, request, size_bytes), 0);
    assert_int_equal(channel_receive_reply(fd, &result, answer), 0);
    return result;
}

static int new_channel(const struct rig *rig)
{
    return exchange(rig->control_fd, &(uint8_t){ CONTROL_NEW_HELPER }, 1);
}

/* Makes a call, and returns the helper that the supervisor started last. */
static pid_t helper_of(const struct rig *rig)
{
    assert_int_equal(inspect(rig->opener, getpid()), 0);
    return rig_last_child(rig->supervisor);
}

static void test_worker_gets_no_probes_and_no_single_process(void **state)
{
    const struct rig *rig = *state;
    g_autofree char *uprobe = NULL;
    struct opener_event event = { .spec.type = PERF_TYPE_SOFTWARE,
                                  .pid = getpid(),
                                  .period = 1000 };

    assert_int_equal(opener_open_event(rig->opener, &event), -EINVAL);
    event.pid = -1;
    event.spec.type = PERF_TYPE_TRACEPOINT;
    assert_int_equal(opener_open_event(rig->opener, &event), -EINVAL);
    event.spec.type = PERF_TYPE_BREAKPOINT;
    assert_int_equal(opener_open_event(rig->opener, &event), -EINVAL);
    if (g_file_get_contents("/sys/bus/event_source/devices/uprobe/type", &uprobe, NULL, NULL)) {
        /* The kernel would answer EFAULT, for the path at this address. */
        event.spec.type = g_ascii_strtoull(uprobe, NULL, 10);
        event.spec.config1 = 1;
        assert_int_equal(opener_open_event(rig->opener, &event), -EINVAL);
    }
}

static void test_malformed_requests_are_refused(void **state)
{
    const struct rig *rig = *state;
    g_auto(Descriptor) fd = new_channel(rig);
    struct operation_request requests[2] = { { .operation = OPERATION_LIST_PROCESSES } };
    GRand *random = g_rand_new_with_seed(3);

    assert_int_equal(exchange(rig->control_fd, &(uint8_t){ 200 }, 1), -EINVAL);
    assert_int_equal(exchange(rig->control_fd, requests, sizeof requests), -EINVAL);
    assert_int_equal(exchange(fd, requests, sizeof *requests - 1), -EINVAL);
    assert_int_equal(exchange(fd, requests, sizeof requests), -EINVAL);
    assert_int_equal(exchange(fd, requests, sizeof *requests), 0);
    for (int round = 0; round < 2000; round++) {
        struct operation_request request;

        /* No zero byte, so no string ends and no pid exists. */
        for (size_t i = 0; i < sizeof request; i++)
            ((uint8_t *)&request)[i] = g_rand_int_range(random, 1, 256);
        request.operation = round % (OPERATION_KINDS + 2);
        if (request.operation != OPERATION_LIST_PROCESSES &&
            request.operation != OPERATION_LIST_PERF_USERS &&
            request.operation != OPERATION_OPEN_KERNEL_SYMBOLS &&
            !operation_uses_gpus(request.operation))
            assert_true(exchange(fd, &request, sizeof request) < 0);
    }
    g_rand_free(random);
}

static void test_stuck_helper_costs_one_call_of_one_thread(void **state)
{
    const struct rig *rig = *state;
    g_autoptr(Opener) clone = opener_clone(rig->opener);
    pid_t helper = helper_of(rig);

    kill(helper, SIGSTOP);
    assert_int_equal(inspect(clone, getpid()), 0);
    assert_int_equal(inspect(rig->opener, getpid()), -ETIMEDOUT);
    assert_int_not_equal(helper_of(rig), helper);
    kill(helper, SIGCONT);
    rig_await(inspect(clone, helper) == -ESRCH);
}

static void test_helper_dies_when_a_request_takes_too_long(void **state)
{
    const struct rig *rig = *state;
    g_auto(Descriptor) fd = new_channel(rig);
    struct operation_request request = { .operation = OPERATION_LIST_PROCESSES };

    /* With its replies unread, it ends up blocked, and then so do we. */
    while (channel_send_request(fd, &request, sizeof request) == 0)
        continue;
    assert_int_equal(channel_send_request(fd, &request, sizeof request), -EPIPE);
    assert_int_equal(inspect(rig->opener, getpid()), 0);
}

static void test_helper_that_died_idle_is_replaced_unnoticed(void **state)
{
    const struct rig *rig = *state;
    pid_t helper = helper_of(rig);

    kill(helper, SIGKILL);
    rig_await(kill(helper, 0) < 0);
    assert_int_equal(inspect(rig->opener, getpid()), 0);
}

static void test_helpers_are_bounded(void **state)
{
    const struct rig *rig = *state;
    int fds[SUPERVISOR_HELPERS_MAX];

    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        fds[i] = new_channel(rig);
        assert_true(fds[i] >= 0);
    }
    assert_int_equal(inspect(rig->opener, getpid()), -EAGAIN);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        close(fds[i]);
    rig_await(inspect(rig->opener, getpid()) == 0);
}

static void become_user(void)
{
    rig_child_become(54321);
}

static void keep_last_file(const struct mapping_facts *mapping, void *data)
{
    if (*mapping->path == '/')
        *(struct mapping_facts *)data = *mapping;
}

static void test_helper_dies_with_the_supervisor_after_acting_as_a_user(void **state)
{
    skip_unless_root();

    const struct rig *rig = *state;
    g_autoptr(Opener) local = opener_new_local("/sys");
    pid_t child = rig_child(become_user), helper = helper_of(rig);
    struct mapping_facts library = { 0 };
    g_auto(Descriptor) fd = -1;

    opener_list_mappings(local, child, keep_last_file, &library);
    fd = opener_open_mapped(rig->opener, child, library.start, library.end);
    assert_return_code(fd, -fd);
    kill(rig->supervisor, SIGKILL);
    rig_await(inspect(local, helper) == -ESRCH);
    rig_end_child(child);
}

static uint64_t cost_ns(struct opener *opener)
{
    uint64_t cpu_ns;

    assert_int_equal(opener_cost(opener, &cpu_ns), 0);
    return cpu_ns;
}

static void test_cost_covers_live_and_ended_helpers(void **state)
{
    const struct rig *rig = *state;
    pid_t helper = helper_of(rig);
    struct timespec used;
    clockid_t clock;
    uint64_t live_ns;

    assert_int_equal(clock_getcpuclockid(helper, &clock), 0);
    do {
        inspect(rig->opener, getpid());
        clock_gettime(clock, &used);
    } while (used.tv_nsec < 100000000);
    live_ns = cost_ns(rig->opener);
    assert_true(live_ns >= 100000000);
    kill(helper, SIGKILL);
    rig_await(kill(helper, 0) < 0);
    assert_true(cost_ns(rig->opener) >= live_ns);
}

static void test_stop_does_not_wait_for_a_killed_worker_that_cannot_be_reaped(void **state)
{
    /* Being its sibling, the supervisor never sees this one end. */
    pid_t worker = rig_child(supervisor_block_signals), supervisor = fork();
    int fds[2], status = 0;

    if (supervisor == 0) {
        supervisor_block_signals();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        channel_open_pair(fds);
        kill(getpid(), SIGINT);
        /* A lower number is taken first, so this ends the patience that SIGINT starts. */
        kill(getpid(), SIGALRM);
        supervisor_run(fds[0], "/sys", worker, &status, NULL);
        _exit(WTERMSIG(status));
    }
    assert_int_equal(waitpid(worker, &status, 0), worker);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    rig_await(waitpid(supervisor, &status, WNOHANG) == supervisor);
    assert_int_equal(WEXITSTATUS(status), SIGKILL);
}

#define REMOTE(test) cmocka_unit_test_setup_teardown(test, rig_start_remote, rig_stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        REMOTE(test_worker_gets_no_probes_and_no_single_process),
        REMOTE(test_malformed_requests_are_refused),
        REMOTE(test_stuck_helper_costs_one_call_of_one_thread),
        REMOTE(test_helper_dies_when_a_request_takes_too_long),
        REMOTE(test_helper_that_died_idle_is_replaced_unnoticed),
        REMOTE(test_helpers_are_bounded),
        REMOTE(test_helper_dies_with_the_supervisor_after_acting_as_a_user),
        REMOTE(test_cost_covers_live_and_ended_helpers),
        cmocka_unit_test(test_stop_does_not_wait_for_a_killed_worker_that_cannot_be_reaped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
