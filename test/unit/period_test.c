/* Sampling periods, under a simulated rate of events. */
#include "unit.h"

#include "collect/period.h"
#include "model/units.h"

#define BUDGET_HZ 100

/* Decides every 100 ms, and returns how often the period changed. */
static int run(struct period *period, uint64_t *now_ns, double events_hz, int duration_s)
{
    double owed = 0;
    int changes = 0;

    for (int i = 0; i < 10 * duration_s; i++) {
        uint64_t before = period->events;

        owed += events_hz / 10 / before;
        period->samples += (uint64_t)owed;
        owed -= (uint64_t)owed;
        changes += period_decide(period, *now_ns += NS_PER_S / 10) != before;
    }
    return changes;
}

static void test_period_is_the_next_prime(void **state)
{
    assert_int_equal(period_prime(1000), 1009);
    assert_int_equal(period_prime(1009), 1009);
    assert_int_equal(period_prime(120), 127);
}

static void test_steady_rate_settles_within_the_budget(void **state)
{
    for (int64_t events_hz = 100000; events_hz < 100 * NS_PER_S; events_hz *= 3) {
        struct period period = { 101, 101, BUDGET_HZ };
        uint64_t now_ns = 0;

        run(&period, &now_ns, events_hz, 6);
        assert_int_equal(run(&period, &now_ns, events_hz, 20), 0);
        assert_in_range(events_hz / period.events, BUDGET_HZ / 4 - 1, BUDGET_HZ);
    }
}

static void test_burst_raises_it_at_once_and_quiet_brings_it_back(void **state)
{
    struct period period = { 101, 101, BUDGET_HZ, .samples = UINT64_C(2) * BUDGET_HZ };
    uint64_t now_ns = NS_PER_MS;

    assert_int_equal(period_decide(&period, now_ns), 409);
    run(&period, &now_ns, 0, 5);
    assert_int_equal(period.events, 101);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_period_is_the_next_prime),
        cmocka_unit_test(test_steady_rate_settles_within_the_budget),
        cmocka_unit_test(test_burst_raises_it_at_once_and_quiet_brings_it_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
