/* Which event each CPU is asked for, on made-up nodes behind a made-up opener. */
#include "unit.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "collect/cpu_event.h"

#define CORE PERF_TYPE_RAW
#define ATOM UINT64_C(10)

/* Only this file's opener_open_event() sees it. */
struct opener {
    bool lacks_extended_types, lacks_interrupt;
    struct opener_event granted;
};

int opener_open_event(struct opener *opener, const struct opener_event *event)
{
    if (opener->lacks_extended_types && event->spec.config >> 32)
        return -ENOENT;
    if (opener->lacks_interrupt && event->period)
        return -EOPNOTSUPP;
    opener->granted = *event;
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

/* Takes pairs of a file below the PMUs' folder and its text. */
static struct cpu_kinds *read_node(const char *const *files)
{
    g_autofree char *root = g_dir_make_tmp("phasor-kinds-XXXXXX", NULL);

    for (; *files; files += 2) {
        g_autofree char *path = g_build_filename(root, "bus/event_source/devices", *files, NULL);
        g_autofree char *dir = g_path_get_dirname(path);

        g_mkdir_with_parents(dir, 0700);
        assert_true(g_file_set_contents(path, files[1], -1, NULL));
    }
    struct cpu_kinds *kinds = cpu_kinds_read(root);

    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return kinds;
}

static int make_hybrid(void **state)
{
    /* clang-format off */
    *state = read_node((const char *[]){
        "cpu_core/type", "4\n", "cpu_core/cpus", "0-3,12\n",
        "cpu_core/events/retired", "event=0xc0\n", "cpu_core/events/spent", "event=0x01\n",
        "cpu_atom/type", "10\n", "cpu_atom/cpus", "4-11\n",
        "cpu_atom/events/retired", "event=0xc0\n", "cpu_atom/events/spent", "event=0x02\n",
        "cpu_core/format/event", "config:0-7\n", "cpu_atom/format/event", "config:0-7\n",
        "uncore_imc/type", "20\n", "uncore_imc/cpumask", "0\n", NULL });
    /* clang-format on */
    return 0;
}

static int free_node(void **state)
{
    cpu_kinds_free(*state);
    return 0;
}

/* Returns 0 or an errno. */
static int ask(struct opener *opener, const struct cpu_kinds *kinds, int cpu,
               struct event_spec spec)
{
    struct cpu_event event = { 0 };
    int failure = cpu_event_open(&event, opener, kinds, (struct opener_event){ spec, cpu, -1, 7 });

    assert_int_equal(event.only_counts, !failure && opener->lacks_interrupt);
    cpu_event_close(&event);
    return failure;
}

static const struct event_spec instructions = { "instructions", PERF_TYPE_HARDWARE,
                                                PERF_COUNT_HW_INSTRUCTIONS };

static void test_generic_event_and_bare_code_go_to_each_cpus_pmu(void **state)
{
    struct opener opener = { 0 };

    for (int cpu = 0; cpu <= 12; cpu++) {
        uint64_t type = cpu >= 4 && cpu <= 11 ? ATOM : CORE;

        assert_int_equal(ask(&opener, *state, cpu, instructions), 0);
        assert_int_equal(opener.granted.spec.config, type << 32 | PERF_COUNT_HW_INSTRUCTIONS);
        assert_int_equal(ask(&opener, *state, cpu, (struct event_spec){ "r00c0:u", CORE, 192 }), 0);
        assert_int_equal(opener.granted.spec.type, type);
    }
}

static void test_named_event_stays_with_the_kinds_that_have_it(void **state)
{
    struct opener opener = { 0 };

    assert_int_equal(ask(&opener, *state, 0, (struct event_spec){ "SLOTS", CORE, 4 }), 0);
    assert_int_equal(ask(&opener, *state, 4, (struct event_spec){ "SLOTS", CORE, 4 }), ENOENT);
    assert_int_equal(ask(&opener, *state, 0, (struct event_spec){ "FETCH", ATOM, 4 }), ENOENT);
    assert_int_equal(ask(&opener, *state, 4, (struct event_spec){ "spent", CORE, 9 }), ENOENT);
    assert_int_equal(ask(&opener, *state, 4, (struct event_spec){ "spent:u", CORE, 1 }), 0);
    assert_int_equal(opener.granted.spec.config, 2);
    assert_int_equal(ask(&opener, *state, 4, (struct event_spec){ "retired", CORE, 192 }), 0);
    assert_int_equal(opener.granted.spec.type, ATOM);
}

static void test_older_kernel_gets_the_plain_generic_event(void **state)
{
    struct opener opener = { .lacks_extended_types = true };

    assert_int_equal(ask(&opener, *state, 5, instructions), 0);
    assert_int_equal(opener.granted.spec.config, PERF_COUNT_HW_INSTRUCTIONS);
}

static void test_node_with_one_kind_gets_events_as_they_are(void **state)
{
    struct cpu_kinds *kinds =
        read_node((const char *[]){ "armv8/type", "8\n", "armv8/cpus", "0-63\n", NULL });
    struct opener opener = { 0 };

    assert_int_equal(ask(&opener, kinds, 5, instructions), 0);
    assert_int_equal(opener.granted.spec.config, PERF_COUNT_HW_INSTRUCTIONS);
    cpu_kinds_free(kinds);
}

static void test_pmu_without_an_interrupt_counts(void **state)
{
    struct opener opener = { .lacks_interrupt = true };

    assert_int_equal(ask(&opener, *state, 5, instructions), 0);
    assert_int_equal(opener.granted.period, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_generic_event_and_bare_code_go_to_each_cpus_pmu),
        cmocka_unit_test(test_named_event_stays_with_the_kinds_that_have_it),
        cmocka_unit_test(test_older_kernel_gets_the_plain_generic_event),
        cmocka_unit_test(test_node_with_one_kind_gets_events_as_they_are),
        cmocka_unit_test(test_pmu_without_an_interrupt_counts),
    };

    return cmocka_run_group_tests(tests, make_hybrid, free_node);
}
