#include "unit.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/resource.h>

#include "collect/refusal.h"

static const struct opener_event own = {
    .spec = { .type = PERF_TYPE_SOFTWARE, .exclude_kernel = true },
    .pid = 100,
};
static const struct opener_event in_kernel = { .spec.type = PERF_TYPE_SOFTWARE, .pid = 100 };
static const struct opener_event everyone = { .spec.type = PERF_TYPE_SOFTWARE, .pid = -1 };
static const struct opener_event counter = { .spec.type = PERF_TYPE_HARDWARE, .pid = 100 };

#define assert_explains(event, errno_number, expected, ...)                                        \
    do {                                                                                           \
        g_autofree char *text =                                                                    \
            refusal_explain_from(&(struct refusal_facts){ __VA_ARGS__ }, &(event), errno_number);  \
        assert_contains(text, expected);                                                           \
    } while (0)

static void test_advice_is_the_strictest_setting_that_suffices(void **state)
{
    assert_explains(own, EACCES, "perf_event_paranoid is 3", .paranoid = 3);
    assert_explains(own, EACCES, "`sysctl kernel.perf_event_paranoid=2`", .paranoid = 4);
    assert_explains(in_kernel, EACCES, "`sysctl kernel.perf_event_paranoid=1`", .paranoid = 2);
    assert_explains(everyone, EACCES, "`sysctl kernel.perf_event_paranoid=0`", .paranoid = 1);
}

static void test_setting_is_blamed_only_where_it_applies(void **state)
{
    assert_explains(own, EACCES, "not the cause", .paranoid = 2);
    assert_explains(everyone, EACCES, "not the cause", .paranoid = 3, .is_admin = true);
    assert_explains(everyone, EACCES, "not the cause", .paranoid = 2, .is_perfmon = true);
    assert_explains(everyone, EACCES, "paranoid is 3", .paranoid = 3, .is_perfmon = true);
}

static void test_filter_is_told_from_the_setting(void **state)
{
    assert_explains(own, EPERM, "seccomp", .paranoid = 3, .is_filtered = true);
    assert_explains(own, ENOSYS, "seccomp", .paranoid = 2, .is_filtered = true);
    assert_explains(own, EACCES, "paranoid is 3", .paranoid = 3, .is_filtered = true);
    assert_explains(own, ENOSYS, "CONFIG_PERF_EVENTS", .paranoid = REFUSAL_UNKNOWN);
}

static void test_missing_pmu_is_told_from_a_limited_one(void **state)
{
    assert_explains(counter, ENOENT, "no hardware counters", .has_pmu = false);
    assert_explains(counter, ENOENT, "no such counter", .has_pmu = true);
    assert_explains(counter, EOPNOTSUPP, "cannot count", .has_pmu = true);
    assert_explains(own, ENOENT, "kernel does not offer", .has_pmu = false);
}

static void test_file_limit_is_the_present_one(void **state)
{
    g_autofree char *text = refusal_explain(&own, EMFILE);
    struct rlimit limit;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    g_autofree char *expected = g_strdup_printf("is %ju; raise `ulimit -n`", limit.rlim_cur);

    assert_contains(text, expected);
}

static void test_ring_names_both_limits(void **state)
{
    const struct refusal_facts facts = { .mlock_kb = 516, .memlock_kb = 64 };
    g_autofree char *locked = refusal_explain_ring_from(&facts, EPERM);
    g_autofree char *other = refusal_explain_ring_from(&facts, ENOMEM);

    assert_contains(locked, "perf_event_mlock_kb (516 per CPU)");
    assert_contains(locked, "`ulimit -l` (64)");
    assert_contains(other, g_strerror(ENOMEM));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_advice_is_the_strictest_setting_that_suffices),
        cmocka_unit_test(test_setting_is_blamed_only_where_it_applies),
        cmocka_unit_test(test_filter_is_told_from_the_setting),
        cmocka_unit_test(test_missing_pmu_is_told_from_a_limited_one),
        cmocka_unit_test(test_file_limit_is_the_present_one),
        cmocka_unit_test(test_ring_names_both_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
