/* Finding the programs that hold perf events, and handing the opener a group's leader. */
#include "unit.h"

#include <linux/perf_event.h>
#include <sched.h>

#include "collect/rivals.h"
#include "model/each.h"
#include "opener/descriptor.h"
#include "opener/perf_users.h"
#include "opener_rig.h"

static bool is_software_only(const char *line)
{
    g_autofree char *words = g_strdelimit(g_strdup(line), " ", '\0');

    return perf_command_is_software_only(words, strlen(line) + 1);
}

static void test_perf_needs_hardware_unless_its_command_line_shows_otherwise(void **state)
{
    static const char *const software[] = {
        "perf record -e cpu-clock -g ./app",
        "perf stat -e task-clock,page-faults:u --event=cs -- ./app -d -e cycles",
        "perf record -ae sched:sched_switch",
        "perf stat -e{minor-faults,major-faults} --event syscalls:* sleep 1",
        "perf trace ls",
    };
    static const char *const hardware[] = {
        "",
        "perf stat ./app",
        "perf stat -e",
        "perf record -- ./app -e cpu-clock",
        "perf stat -e page-faults,cycles:u ./app",
        "perf stat -e page-faults -e instructions:ppp ./app",
        "perf stat -e cs -dd ./app",
        "perf stat -e cs -M TopdownL1 ./app",
        "perf stat -e cpu/event=0xc0,umask=1/ ./app",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(software); i++) {
        if (!is_software_only(software[i]))
            fail_msg("%s", software[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(hardware); i++) {
        if (is_software_only(hardware[i]))
            fail_msg("%s", hardware[i]);
    }
}

static struct opener_event any_event(void)
{
    return (struct opener_event){ { "", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
                                  sched_getcpu(),
                                  -1 };
}

static void hold_event(void)
{
    struct opener_event event = any_event();

    opener_open_event(opener_new_local("/sys"), &event);
}

static void hold_event_and_mark(void)
{
    opener_disclaim_counters();
    hold_event();
}

static bool lists(const struct rivals *rivals, pid_t pid)
{
    EACH (struct perf_user, user, rivals->users) {
        if ((pid_t)user->pid == pid)
            return true;
    }
    return false;
}

/* Other tests' programs may hold events too, so this asks only about its own. */
static void test_holder_is_found_once_it_opens_an_event(void **state)
{
    const struct rig *rig = *state;
    struct rivals rivals = { 0 };
    uint64_t now_ns = 0;

    skip_unless_root();
    for (int i = 0; i < 3; i++) {
        rivals.paid_until_ns = 0;
        rivals_look(&rivals, rig->opener, 0, ++now_ns);
    }
    pid_t holder = rig_child(hold_event), marked = rig_child(hold_event_and_mark);
    pid_t other = rig_child(rig_child_ready);

    rivals.paid_until_ns = 0;
    rivals_look(&rivals, rig->opener, 0, ++now_ns);
    assert_true(lists(&rivals, holder));
    assert_false(lists(&rivals, marked) || lists(&rivals, other));
    rivals_look(&rivals, rig->opener, holder, ++now_ns);
    assert_int_equal(rivals.searched_ns, now_ns - 1);
    rig_end_child(holder);
    rivals.paid_until_ns = 0;
    rivals_look(&rivals, rig->opener, holder, ++now_ns);
    assert_false(lists(&rivals, holder));
    rig_end_child(marked);
    rig_end_child(other);
    g_array_unref(rivals.users);
}

static void test_event_joins_the_leader_that_the_worker_holds(void **state)
{
    const struct rig *rig = *state;
    struct opener_event event = any_event();

    skip_unless_root();
    g_auto(Descriptor) leader = opener_open_event(rig->opener, &event);

    event.leader_fd = leader;
    g_auto(Descriptor) member = opener_open_event(rig->opener, &event);

    assert_true(leader > 0 && member > 0);
    /* A member can lead no group, so this shows that it became one. */
    event.leader_fd = member;
    assert_int_equal(opener_open_event(rig->opener, &event), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_perf_needs_hardware_unless_its_command_line_shows_otherwise),
        cmocka_unit_test_setup_teardown(test_holder_is_found_once_it_opens_an_event,
                                        rig_start_remote, rig_stop),
        cmocka_unit_test_setup_teardown(test_event_joins_the_leader_that_the_worker_holds,
                                        rig_start_remote, rig_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
