#include "unit.h"

#include <linux/perf_event.h>
#include <perfmon/pfmlib.h>

#include "collect/event_names.h"

static struct event_spec parse_one(const char *list)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) events = event_names_parse(list, &error);

    assert_string_equal(error ? error->message : "", "");
    assert_int_equal(events->len, 1);
    return g_array_index(events, struct event_spec, 0);
}

static void assert_event(const char *list, const char *name, uint32_t type, uint64_t config)
{
    struct event_spec spec = parse_one(list);

    assert_string_equal(spec.name, name);
    assert_int_equal(spec.type, type);
    assert_int_equal(spec.config, config);
}

static void assert_refused(const char *list, const char *message)
{
    g_autoptr(GError) error = NULL;

    assert_null(event_names_parse(list, &error));
    assert_true(g_utf8_validate(error->message, -1, NULL));
    assert_contains(error->message, message);
}

static int forget_cpu(void **state)
{
    pfm_terminate();
    return 0;
}

static void test_generic_and_raw_names_do_without_libpfm4(void **state)
{
    pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

    assert_event("cycles", "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    assert_event("cs", "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
    assert_event("branch-misses", "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
    assert_event("llc-store-misses", "LLC-store-misses", PERF_TYPE_HW_CACHE, 0x10102);
    assert_event("d-tlb-read", "dTLB-loads", PERF_TYPE_HW_CACHE, 0x3);
    assert_event("R1C2,r0x01c2", "r01c2", PERF_TYPE_RAW, 0x1c2);
    assert_int_equal(pfm_get_pmu_info(PFM_PMU_PERF_EVENT, &pmu), PFM_ERR_NOINIT);
}

static void test_spellings_of_one_event_give_one_column(void **state)
{
    assert_event(" Faults , page faults,PAGE_FAULTS,,PERF_COUNT_SW_PAGE_FAULTS,faults:uk,",
                 "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
}

static void test_clocks_add_nothing(void **state)
{
    g_autoptr(GArray) events = event_names_parse("none,cpu-clock,Task-Clock:u", NULL);

    assert_int_equal(events->len, 0);
}

static void test_suffix_selects_user_or_kernel(void **state)
{
    struct event_spec user = parse_one("cpu-cycles : U"), kernel = parse_one("r11:k");
    g_autoptr(GArray) both = event_names_parse("cycles:u,cycles:k,cycles", NULL);

    assert_string_equal(user.name, "cycles:u");
    assert_true(user.exclude_kernel && !user.exclude_user);
    assert_string_equal(kernel.name, "r0011:k");
    assert_true(kernel.exclude_user && !kernel.exclude_kernel);
    assert_int_equal(both->len, 3);
}

static void test_bad_lists_are_refused(void **state)
{
    g_autofree char *huge = g_strnfill(100000, 'r');

    assert_refused("cycles,instrucions", "“instrucions”; did you mean “instructions”?");
    assert_refused("LLC-lod-misses:u", "did you mean “LLC-load-misses”?");
    assert_refused("r11112222333344445", "unknown event");
    assert_refused("cycles\xff", "did you mean “cycles”?");
    assert_refused(huge, "unknown event");
    assert_refused("r1,r2,r3,r4,r5,r6,r7,r8,r9,ra,rb,rc,rd,re,rf,r10,r11", "more than 16 events");
}

static void test_names_of_a_cpu_model(void **state)
{
#ifdef __x86_64__
    g_setenv("LIBPFM_FORCE_PMU", "skx", true);
    struct event_spec spec = parse_one("MEM_LOAD_RETIRED:L3_MISS:u,mem_load_retired.l3_miss:u");

    assert_string_equal(spec.name, "MEM_LOAD_RETIRED:L3_MISS:u");
    assert_int_equal(spec.config & 0xffff, 0x20d1);
    assert_true(spec.exclude_kernel);
    assert_int_not_equal(parse_one("OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE").config1, 0);
    assert_refused("MEM_LOAD_RETIRED:L3_MIS", "did you mean “MEM_LOAD_RETIRED:L3_MISS”?");
    assert_refused("MEM_LOAD_RETIRED", "did you mean “MEM_LOAD_RETIRED:");
    assert_refused("INST_RETIRED:ANY_P:c=999", "invalid event attribute value");
#else
    g_setenv("LIBPFM_FORCE_PMU", "arm_ac57", true);
    assert_int_equal(parse_one("l1d_cache_refill").config & 0xffff, 0x03);
    assert_refused("L1D_CACHE_REFIL", "did you mean “L1D_CACHE_REFILL”?");
#endif
}

static void test_unknown_cpu_is_named_as_the_cause(void **state)
{
    assert_refused("MEM_LOAD_RETIRED:L3_MISS", "libpfm4 does not know this CPU");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_generic_and_raw_names_do_without_libpfm4, forget_cpu),
        cmocka_unit_test(test_spellings_of_one_event_give_one_column),
        cmocka_unit_test(test_clocks_add_nothing),
        cmocka_unit_test(test_suffix_selects_user_or_kernel),
        cmocka_unit_test(test_bad_lists_are_refused),
        /* libpfm4 never forgets a forced CPU, so that test comes last. */
        cmocka_unit_test_setup(test_unknown_cpu_is_named_as_the_cause, forget_cpu),
        cmocka_unit_test_setup(test_names_of_a_cpu_model, forget_cpu),
    };

    /* Or it would keep the machine's own CPU, if it knows that. */
    g_setenv("LIBPFM_FORCE_PMU", "perf", true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
