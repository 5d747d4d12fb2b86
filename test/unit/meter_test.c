/* Energy counters that wrap, reset, stick and fall silent. */
#include "unit.h"

#include "collect/meter.h"
#include "model/units.h"

#define RANGE_J 100000

static bool read_at(struct meter *meter, int64_t time_s, int64_t count_j)
{
    return meter_add_reading(meter, count_j * UJ_PER_J, time_s * NS_PER_S);
}

/* It has been read at 1 s. */
static struct meter meter_at(int64_t count_j, bool in_total)
{
    static const struct domain domains[] = { { "core" }, { "package-0", .in_total = true } };
    struct meter meter = { { &domains[in_total] }, RANGE_J * UJ_PER_J };

    assert_true(read_at(&meter, 1, count_j));
    return meter;
}

static void assert_counted(const struct meter *meter, int64_t energy_j, int64_t span_s)
{
    assert_int_equal(meter->pending.energy_uj, energy_j * UJ_PER_J);
    assert_int_equal(meter->pending.end_ns - meter->pending.start_ns, span_s * NS_PER_S);
}

static void test_wraps_lose_nothing(void **state)
{
    struct meter meter = meter_at(0, true);

    for (int64_t time_s = 1; time_s <= 1000; time_s++)
        assert_true(read_at(&meter, 1 + time_s, 330 * time_s % RANGE_J));
    assert_counted(&meter, 330000, 1000);
}

static void test_reset_is_a_gap_and_counting_goes_on(void **state)
{
    struct meter meter = meter_at(RANGE_J / 2, true);

    assert_false(read_at(&meter, 2, 10));
    assert_true(read_at(&meter, 3, 110));
    assert_counted(&meter, 100, 1);
}

static void test_fall_is_no_wrap_where_the_range_is_unknown(void **state)
{
    struct meter meter = meter_at(20, true);

    meter.range_uj = 0;
    assert_false(read_at(&meter, 2, 10));
    assert_counted(&meter, 0, 0);
}

static void test_stuck_package_is_unmeasured_until_it_catches_up(void **state)
{
    struct meter meter = meter_at(50, true);

    assert_false(read_at(&meter, 2, 50));
    assert_counted(&meter, 0, 0);
    assert_true(read_at(&meter, 3, 250));
    assert_counted(&meter, 200, 2);
}

static void test_part_of_a_package_may_draw_nothing(void **state)
{
    struct meter meter = meter_at(50, false);

    assert_true(read_at(&meter, 2, 50));
    assert_counted(&meter, 0, 1);
}

static void test_long_silence_is_a_gap_since_it_can_hide_wraps(void **state)
{
    struct meter meter = meter_at(50, true);

    assert_false(read_at(&meter, 600, 60));
    assert_true(read_at(&meter, 630, 90));
    assert_counted(&meter, 30, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_wraps_lose_nothing),
        cmocka_unit_test(test_reset_is_a_gap_and_counting_goes_on),
        cmocka_unit_test(test_fall_is_no_wrap_where_the_range_is_unknown),
        cmocka_unit_test(test_stuck_package_is_unmeasured_until_it_catches_up),
        cmocka_unit_test(test_part_of_a_package_may_draw_nothing),
        cmocka_unit_test(test_long_silence_is_a_gap_since_it_can_hide_wraps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
