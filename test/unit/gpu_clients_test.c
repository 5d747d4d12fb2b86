#include "unit.h"

#include "collect/gpu_clients.h"
#include "model/each.h"
#include "model/units.h"

#define LISTED(pid, percent)                                                                       \
    {                                                                                              \
        pid, true, false, true, percent, 100                                                       \
    }
#define OF_MPS(pid)                                                                                \
    {                                                                                              \
        pid, true, true, true, 0, 100                                                              \
    }
#define PROCESSES(...)                                                                             \
    (struct gpu_process[])                                                                         \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

static const struct gpu_process none[1];

/* The clients as "pid:share:memory ", after "even " if they are. */
static void assert_report(GArray *before, struct gpu_facts facts, const struct gpu_process *list,
                          const char *expected)
{
    g_autoptr(GArray) processes = g_array_new(FALSE, FALSE, sizeof *list);

    for (; list->pid; list++)
        g_array_append_val(processes, *list);
    struct gpu_report report = gpu_clients_report(0, &facts, processes, before, NS_PER_S);
    g_autoptr(GString) text = g_string_new(report.is_even ? "even " : "");

    EACH (struct gpu_client, client, report.clients)
        g_string_append_printf(text, "%u:%g:%d ", client->pid, client->busy_share,
                               (int)client->memory_bytes);
    gpu_report_clear(&report);
    assert_string_equal(text->str, expected);
}

static struct gpu_facts busy(int percent, bool has_shares)
{
    return (struct gpu_facts){ .busy_percent = percent, .has_shares = has_shares };
}

static void test_a_process_that_has_ended_is_in_one_more_report(void **before)
{
    assert_report(*before, busy(50, true), PROCESSES(LISTED(1, 20), LISTED(2, 30)),
                  "1:0.2:100 2:0.3:100 ");
    /* Its files are gone, so only the look before can vouch for its pid. */
    assert_report(*before, busy(0, true), PROCESSES({ 2, .busy_percent = 10 }), "2:0.1:0 1:0:0 ");
    assert_report(*before, busy(0, true), none, "");
}

static void test_shares_never_pass_the_whole_gpu(void **before)
{
    assert_report(*before, busy(100, true), PROCESSES(LISTED(1, 100), LISTED(2, 100)),
                  "1:0.5:100 2:0.5:100 ");
}

static void test_mps_clients_share_what_their_server_is_said_to_do(void **before)
{
    assert_report(*before, busy(80, true), PROCESSES(LISTED(1, 80), OF_MPS(2), OF_MPS(3)),
                  "even 1:0:100 2:0.4:100 3:0.4:100 ");
}

static void test_without_shares_the_whole_gpu_is_split_evenly_or_unknown(void **before)
{
    assert_report(*before, busy(60, false), PROCESSES(LISTED(1, 0), LISTED(2, 0)),
                  "even 1:0.3:100 2:0.3:100 ");
    assert_report(*before, busy(GPU_UNKNOWN, false), PROCESSES(LISTED(1, 0), LISTED(2, 0)),
                  "even 1:-1:100 2:-1:100 ");
}

static void test_work_from_another_pid_namespace_goes_to_no_process_here(void **before)
{
    assert_report(*before, busy(70, true), none, "0:1:0 ");
    assert_report(*before, busy(70, true), PROCESSES({ 5, true, .busy_percent = 70 }), "0:0.7:0 ");
}

static void test_use_by_the_hosts_pids_goes_to_as_many_holders_here(void **before)
{
    assert_report(*before, busy(70, true), PROCESSES(LISTED(1, 0), { 900, .busy_percent = 70 }),
                  "even 1:0.7:100 ");
    assert_report(*before, busy(70, true),
                  PROCESSES(LISTED(1, 0), { 900, .busy_percent = 50 }, { 901, .busy_percent = 10 }),
                  "even 1:0.3:100 0:0.3:0 ");
    assert_report(*before, busy(70, true),
                  PROCESSES(LISTED(1, 0), LISTED(2, 0), { 900, .busy_percent = 50 }),
                  "even 1:0.25:100 2:0.25:100 ");
}

static int set_up(void **before)
{
    *before = g_array_new(FALSE, FALSE, sizeof(struct gpu_process));
    return 0;
}

static int tear_down(void **before)
{
    g_array_unref(*before);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_process_that_has_ended_is_in_one_more_report),
        TEST(test_shares_never_pass_the_whole_gpu),
        TEST(test_mps_clients_share_what_their_server_is_said_to_do),
        TEST(test_without_shares_the_whole_gpu_is_split_evenly_or_unknown),
        TEST(test_work_from_another_pid_namespace_goes_to_no_process_here),
        TEST(test_use_by_the_hosts_pids_goes_to_as_many_holders_here),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
