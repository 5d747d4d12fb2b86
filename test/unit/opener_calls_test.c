/* Every test here runs twice: with a local opener, and with a remote one. */
#include "unit.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "endpoints.h"
#include "layout.h"
#include "opener/descriptor.h"
#include "opener_rig.h"

#define USER 54321
#define PAGE_BYTES ((size_t)getpagesize())
#define RANGE(page) (uintptr_t)(page), (uintptr_t)(page) + PAGE_BYTES

static struct opener *opener_of(void **state)
{
    return ((struct rig *)*state)->opener;
}

static struct process_facts facts_of(void **state, pid_t pid, bool deep)
{
    struct process_facts facts;

    assert_int_equal(opener_inspect(opener_of(state), pid, deep, &facts), 0);
    return facts;
}

static struct process_facts facts_of_child(void **state, void (*prepare)(void), bool deep)
{
    pid_t child = rig_child(prepare);
    struct process_facts facts = facts_of(state, child, deep);

    rig_end_child(child);
    return facts;
}

/* Maps a page of a memfd that starts with its name. Children inherit the mapping. */
static void *map_memory(const char *name, int protection, int seals)
{
    g_auto(Descriptor) fd = memfd_create(name, MFD_ALLOW_SEALING);

    assert_int_equal(write(fd, name, strlen(name)), strlen(name));
    assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
    return mmap(NULL, PAGE_BYTES, protection, MAP_SHARED, fd, 0);
}

static void assert_opened(int result, const char *content, int access_mode)
{
    g_auto(Descriptor) fd = result;
    char text[64] = "";

    assert_return_code(result, -result);
    assert_true(read(fd, text, sizeof text - 1) > 0);
    assert_string_equal(text, content);
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, access_mode);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

static void take_hostile_name(void)
{
    prctl(PR_SET_NAME, ") Z 1\nUid:\t7 \xff");
}

static void test_inspect_describes_a_child(void **state)
{
    struct process_facts facts = facts_of_child(state, take_hostile_name, false);

    assert_string_equal(facts.name, ") Z 1\nUid:\t7 \xff");
    assert_int_equal(facts.parent_pid, getpid());
    assert_int_equal(facts.group_pid, getpgrp());
    assert_int_equal(facts.uid, getuid());
    assert_int_equal(facts.threads, 1);
    assert_int_equal(facts.rank, RANK_NONE);
    assert_true(facts.start_ticks >= facts_of(state, getpid(), false).start_ticks);
    assert_false(facts.is_private || facts.is_kernel || facts.is_namespaced);
}

static void test_exited_process_is_gone_before_it_is_reaped(void **state)
{
    pid_t child = rig_child(NULL);
    struct process_facts facts;

    kill(child, SIGKILL);
    waitid(P_PID, child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
    assert_int_equal(opener_inspect(opener_of(state), child, true, &facts), -ESRCH);
    rig_end_child(child);
    assert_int_equal(opener_inspect(opener_of(state), child, true, &facts), -ESRCH);
    assert_int_equal(opener_open_mapped(opener_of(state), child, 0, 1), -ESRCH);
}

static void become_user(void)
{
    rig_child_become(USER);
}

static void become_undumpable_user(void)
{
    become_user();
    prctl(PR_SET_DUMPABLE, 0);
}

static void become_setuid(void)
{
    if (setresuid(USER, USER + 1, USER + 1) == 0)
        prctl(PR_SET_DUMPABLE, 1);
}

static void test_undumpable_and_setuid_processes_are_private(void **state)
{
    skip_unless_root();
    assert_false(facts_of_child(state, become_user, false).is_private);
    assert_true(facts_of_child(state, become_undumpable_user, false).is_private);
    assert_true(facts_of_child(state, become_setuid, false).is_private);
    assert_int_equal(facts_of_child(state, become_setuid, false).uid, USER);
}

static void *sleep_forever(void *unused)
{
    for (;;)
        pause();
    return NULL;
}

static void leave_one_thread(void)
{
    become_user();
    pthread_create(&(pthread_t){ 0 }, NULL, sleep_forever, NULL);
    /* The leader alone exits. */
    rig_child_ready();
    syscall(SYS_exit, 0);
}

static void test_process_outlives_its_leader(void **state)
{
    skip_unless_root();

    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct thread_ids));
    void *code = map_memory("code", PROT_READ | PROT_EXEC, 0);
    pid_t child = rig_child(leave_one_thread), tid;
    struct process_facts facts;

    rig_await(facts_of(state, child, false).threads == 1);
    facts = facts_of(state, child, true);
    assert_int_equal(facts.pid, child);
    assert_false(facts.is_private);
    assert_opened(opener_open_mapped(opener_of(state), child, RANGE(code)), "code", O_RDONLY);
    assert_int_equal(opener_list_threads(opener_of(state), child, threads), 0);
    assert_int_equal(threads->len, 1);
    tid = g_array_index(threads, struct thread_ids, 0).tid;
    assert_int_not_equal(tid, child);
    assert_int_equal(opener_inspect(opener_of(state), tid, false, &facts), -ESRCH);
    rig_end_child(child);
    munmap(code, PAGE_BYTES);
}

static void start_pid_namespace(void)
{
    if (unshare(CLONE_NEWPID) == 0 && fork() == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void test_threads_in_a_namespace_have_two_ids(void **state)
{
    pid_t child = rig_child(start_pid_namespace), inner = rig_last_child(child);

    if (inner) {
        g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct thread_ids));

        assert_true(facts_of(state, inner, false).is_namespaced);
        assert_int_equal(opener_list_threads(opener_of(state), inner, threads), 0);
        assert_int_equal(g_array_index(threads, struct thread_ids, 0).tid, inner);
        assert_int_equal(g_array_index(threads, struct thread_ids, 0).inner_tid, 1);
    }
    rig_end_child(child);
    if (!inner) {
        print_message("cannot make a pid namespace\n");
        skip();
    }
}

/* Stops itself, with its rank after a megabyte of other variables. */
static void run_shell_as_rank(void)
{
    g_autofree char *filler = g_strnfill(100000, 'x');
    char *environment[12] = { [10] = "PMI_RANK=7" };

    for (int i = 0; i < 10; i++)
        environment[i] = g_strdup_printf("FILLER%d=%s", i, filler);
    execle("/bin/sh", "sh", "-c", "kill -STOP $$", NULL, environment);
}

static void test_environment_is_read_only_below_a_launcher(void **state)
{
    pid_t child = rig_child(run_shell_as_rank);
    char own_name[PROCESS_NAME_BYTES];

    waitpid(child, NULL, WUNTRACED);
    assert_int_equal(facts_of(state, child, false).shell, SHELL_INLINE);
    if (!job_kind_is_allocated(facts_of(state, child, false).job.kind))
        assert_int_equal(facts_of(state, child, true).rank, RANK_NONE);
    prctl(PR_GET_NAME, own_name);
    prctl(PR_SET_NAME, "mpirun");
    assert_int_equal(facts_of(state, child, false).rank, RANK_NONE);
    assert_int_equal(facts_of(state, child, true).rank, 7);
    prctl(PR_SET_NAME, own_name);
    rig_end_child(child);
}

static void test_only_sealed_agent_memory_opens_for_writing(void **state)
{
    skip_unless_root();

    struct opener *opener = opener_of(state);
    size_t agent_bytes = LAYOUT_HEADER_BYTES + PAGE_BYTES;
    void *header = map_memory(AGENT_MEMORY_NAME, PROT_READ, F_SEAL_SHRINK);
    /* Only a collector maps no more than the header. */
    uint64_t collectors_start = facts_of(state, getpid(), true).agent_start;
    void *agent = mremap(header, PAGE_BYTES, agent_bytes, MREMAP_MAYMOVE);
    struct process_facts facts = facts_of(state, getpid(), true);
    void *unsealed = map_memory(AGENT_MEMORY_NAME, PROT_READ, 0);
    void *other = map_memory("other", PROT_READ, F_SEAL_SHRINK);

    assert_int_equal(collectors_start, 0);
    assert_int_equal(facts.agent_start, (uintptr_t)agent);
    assert_opened(opener_open_agent(opener, getpid(), facts.agent_start, facts.agent_end),
                  AGENT_MEMORY_NAME, O_RDWR);
    assert_int_equal(opener_open_agent(opener, getpid(), RANGE(unsealed)), -EINVAL);
    assert_int_equal(opener_open_agent(opener, getpid(), RANGE(other)), -EINVAL);
    munmap(agent, agent_bytes);
    munmap(unsealed, PAGE_BYTES);
    munmap(other, PAGE_BYTES);
}

static void test_mapped_file_opens_with_its_users_rights(void **state)
{
    skip_unless_root();

    struct opener *opener = opener_of(state);
    g_auto(Descriptor) fd = memfd_create("library", 0);
    void *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    pid_t child = rig_child(become_user);

    assert_int_equal(write(fd, "code", 4), 4);
    fchmod(fd, 0640);
    assert_int_equal(opener_open_mapped(opener, child, RANGE(code)), -EACCES);
    assert_opened(opener_open_mapped(opener, getpid(), RANGE(code)), "code", O_RDONLY);
    assert_int_equal(fchown(fd, 0, USER + 1), 0);
    assert_opened(opener_open_mapped(opener, child, RANGE(code)), "code", O_RDONLY);
    rig_end_child(child);
    munmap(code, PAGE_BYTES);
}

static void test_data_and_inexact_ranges_are_refused(void **state)
{
    skip_unless_root();

    char *data = map_memory("data", PROT_READ, 0);

    assert_int_equal(opener_open_mapped(opener_of(state), getpid(), RANGE(data)), -EINVAL);
    assert_int_equal(opener_open_mapped(opener_of(state), getpid(), RANGE(data + 1)), -ENOENT);
    munmap(data, PAGE_BYTES);
}

#define MANY_MAPPINGS 10000

static void map_many(void)
{
    for (int i = 0; i < MANY_MAPPINGS; i++) {
        map_memory("code", PROT_READ | PROT_EXEC, 0);
        map_memory("code", PROT_READ, 0);
    }
}

static void count_code(const struct mapping_facts *mapping, void *count)
{
    *(int *)count +=
        !strcmp(mapping->path, "/memfd:code") && mapping->end - mapping->start == PAGE_BYTES;
}

static void test_long_lists_arrive_whole(void **state)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    pid_t child = rig_child(map_many);
    int mappings = 0, listed = 0;

    assert_int_equal(opener_list_mappings(opener_of(state), child, count_code, &mappings), 0);
    assert_int_equal(mappings, MANY_MAPPINGS);
    assert_int_equal(opener_list_processes(opener_of(state), pids), 0);
    for (guint i = 0; i < pids->len; i++)
        listed += g_array_index(pids, pid_t, i) == child;
    assert_int_equal(listed, 1);
    rig_end_child(child);
}

static void test_meter_is_named_by_its_zone_alone(void **state)
{
    const struct rig *rig = *state;
    g_autofree char *meter =
        g_build_filename(rig->sys_root, "class/powercap/intel-rapl:0/energy_uj", NULL);

    assert_opened(opener_open_meter(rig->opener, "class/powercap/intel-rapl:0/energy_uj"), "42\n",
                  O_RDONLY);
    assert_int_equal(opener_open_meter(rig->opener, "class/powercap/intel-rapl:1/energy_uj"),
                     -ENOENT);
    assert_int_equal(
        opener_open_meter(rig->opener, "class/powercap/../powercap/intel-rapl:0/energy_uj"),
        -EINVAL);
    assert_int_equal(opener_open_meter(rig->opener, ""), -EINVAL);
    unlink(meter);
    mkfifo(meter, 0600);
    assert_int_equal(opener_open_meter(rig->opener, "class/powercap/intel-rapl:0/energy_uj"),
                     -EINVAL);
}

static void test_event_counts_once_it_is_enabled(void **state)
{
    skip_unless_root();

    struct opener_event event = {
        .spec = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK },
        .cpu = sched_getcpu(),
        .pid = -1,
        .period = 10000000,
        .wakeup_bytes = 4096,
    };
    g_auto(Descriptor) fd = opener_open_event(opener_of(state), &event);
    uint64_t reading[3];

    assert_return_code(fd, -fd);
    assert_int_equal(read(fd, reading, sizeof reading), sizeof reading);
    assert_int_equal(reading[0], 0);
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    rig_await(read(fd, reading, sizeof reading) > 0 && reading[0] > 0);
}

#define BOTH_WAYS(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, rig_start_local, rig_stop),                              \
        cmocka_unit_test_setup_teardown(test, rig_start_remote, rig_stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(test_inspect_describes_a_child),
        BOTH_WAYS(test_exited_process_is_gone_before_it_is_reaped),
        BOTH_WAYS(test_undumpable_and_setuid_processes_are_private),
        BOTH_WAYS(test_process_outlives_its_leader),
        BOTH_WAYS(test_threads_in_a_namespace_have_two_ids),
        BOTH_WAYS(test_environment_is_read_only_below_a_launcher),
        BOTH_WAYS(test_only_sealed_agent_memory_opens_for_writing),
        BOTH_WAYS(test_mapped_file_opens_with_its_users_rights),
        cmocka_unit_test_setup_teardown(test_data_and_inexact_ranges_are_refused, rig_start_remote,
                                        rig_stop),
        BOTH_WAYS(test_long_lists_arrive_whole),
        BOTH_WAYS(test_meter_is_named_by_its_zone_alone),
        BOTH_WAYS(test_event_counts_once_it_is_enabled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
