/* Meters that wrap, reset, stick, fail and update seldom, replayed. */
#include "unit.h"

#include "collect/ledger.h"
#include "model/each.h"
#include "model/units.h"

#define START_MS 5000
#define RANGE_J 100000

struct bench {
    struct meter meter;
    struct ledger ledger;
};

static int start(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);

    bench->meter = (struct meter){ { "package-0", .in_total = true, .resolution_uj = 1 },
                                   .range_uj = RANGE_J * UJ_PER_J };
    ledger_init(&bench->ledger, &bench->meter, START_MS * NS_PER_MS);
    return 0;
}

static int stop(void **state)
{
    ledger_clear(&((struct bench *)*state)->ledger);
    g_free(*state);
    return 0;
}

static void restart(struct bench *bench)
{
    ledger_clear(&bench->ledger);
    ledger_init(&bench->ledger, &bench->meter, START_MS * NS_PER_MS);
}

static uint64_t at_ns(double time_ms)
{
    return (START_MS + time_ms) * NS_PER_MS;
}

static void show(struct bench *bench, double time_ms, struct meter_reading shown)
{
    ledger_add(&bench->ledger, &(struct ledger_reading){ shown, at_ns(time_ms), at_ns(time_ms) });
}

static void read_at(struct bench *bench, double time_ms, double value)
{
    show(bench, time_ms, (struct meter_reading){ value * UJ_PER_J });
}

/* Also checks that steps and gaps together cover the time once. */
static double total_j(const struct bench *bench, double least_w, double most_w)
{
    uint64_t end_ns = 0;
    int64_t sum_uj = 0, covered_ns = 0;

    EACH (struct meter_step, step, bench->ledger.steps) {
        assert_true(end_ns <= step->start_ns && step->start_ns < step->end_ns);
        assert_near(1e3 * step->energy_uj / (step->end_ns - step->start_ns), (least_w + most_w) / 2,
                    (most_w - least_w) / 2 + 0.01);
        end_ns = step->end_ns;
        sum_uj += step->energy_uj;
        covered_ns += step->end_ns - step->start_ns;
    }
    for (enum gap_kind kind = 0; kind < GAP_BORROWED; kind++)
        covered_ns += bench->ledger.gap_ns[kind];
    assert_int_equal(covered_ns, bench->ledger.until_ns - at_ns(0));
    return (double)sum_uj / UJ_PER_J;
}

static void assert_only_gap(const struct bench *bench, enum gap_kind expected, double span_ms)
{
    for (enum gap_kind kind = 0; kind < GAP_BORROWED; kind++)
        assert_near((double)bench->ledger.gap_ns[kind] / NS_PER_MS, kind == expected ? span_ms : 0,
                    0.01);
}

/* Reads each second; a negative value is a read that fails. */
#define read_seconds(bench, ...)                                                                   \
    read_values(bench, (const double[]){ __VA_ARGS__ }, G_N_ELEMENTS(((double[]){ __VA_ARGS__ })))

static void read_values(struct bench *bench, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] < 0)
            ledger_fail(&bench->ledger, GAP_UNREADABLE, at_ns(1000.0 * i));
        else
            read_at(bench, 1000.0 * i, values[i]);
    }
}

static void test_wraps_lose_nothing(void **state)
{
    for (int time_s = 0; time_s <= 1000; time_s++)
        read_at(*state, 1000 * time_s, 330 * time_s % RANGE_J);
    assert_near(total_j(*state, 330, 330), 330000, 0);
    assert_only_gap(*state, GAP_RESET, 0);
}

static void test_reset_is_a_gap_and_counting_goes_on(void **state)
{
    read_seconds(*state, 50000, 50100, 10, 110, 210);
    assert_near(total_j(*state, 100, 100), 200, 0);
    assert_only_gap(*state, GAP_RESET, 2000);
}

static void test_fall_is_no_wrap_where_the_range_is_unknown(void **state)
{
    ((struct bench *)*state)->meter.range_uj = 0;
    read_seconds(*state, 20, 10);
    assert_only_gap(*state, GAP_RESET, 1000);
}

static void test_restart_that_the_meter_tells_of_is_a_gap_even_without_a_fall(void **state)
{
    show(*state, 0, (struct meter_reading){ 5, .life = 1 });
    show(*state, 1000, (struct meter_reading){ 9000, .life = 2 });
    assert_only_gap(*state, GAP_RESET, 1000);
}

static void test_spike_and_the_way_back_are_a_gap(void **state)
{
    read_seconds(*state, 0, 100, 99000, 300, 400);
    assert_near(total_j(*state, 100, 100), 200, 0);
    assert_only_gap(*state, GAP_SPIKE, 2000);
}

static void test_surge_is_doubted_until_it_lasts(void **state)
{
    read_seconds(*state, 0, 10, 20, 1520, 3020, 4520, 6020);
    assert_near(total_j(*state, 10, 1500), 3020, 0);
    assert_only_gap(*state, GAP_SPIKE, 2000);
}

static void test_small_range_hides_neither_a_reset_nor_a_second_wrap(void **state)
{
    struct bench *bench = *state;

    bench->meter.range_uj = 1000 * UJ_PER_J;
    read_seconds(bench, 100, 120, 140, 0, 20, 40);
    assert_only_gap(bench, GAP_RESET, 2000);
    bench->meter.range_uj = 60 * UJ_PER_J;
    restart(bench);
    read_seconds(bench, 0, 50, 40, -1, 20, 10);
    assert_near(total_j(bench, 50, 50), 150, 0);
    assert_only_gap(bench, GAP_SLOW, 2000);
}

static void test_brief_stall_that_catches_up_loses_nothing(void **state)
{
    read_seconds(*state, 0, 100, 100, 300);
    assert_near(total_j(*state, 100, 100), 300, 0);
}

static void test_first_step_after_a_stall_is_in_doubt(void **state)
{
    const GArray *steps = ((struct bench *)*state)->ledger.steps;

    read_seconds(*state, 0, 0, 50, 150);
    assert_true(g_array_index(steps, struct meter_step, 0).cut_error_uj > 0);
    assert_int_equal(g_array_index(steps, struct meter_step, 1).cut_error_uj, 0);
}

static void test_brief_stall_that_does_not_catch_up_is_a_gap(void **state)
{
    read_seconds(*state, 0, 100, 100, 200, 300);
    assert_near(total_j(*state, 100, 100), 200, 0);
    assert_only_gap(*state, GAP_STUCK, 2000);
}

static void test_stuck_meter_is_a_gap_while_it_lasts(void **state)
{
    struct bench *bench = *state;

    read_seconds(bench, 0, 100, 100, 100, 100);
    assert_only_gap(bench, GAP_STUCK, 3000);
    assert_false(ledger_total(&bench->ledger).is_counting);
    read_at(bench, 5000, 500);
    read_at(bench, 6000, 600);
    assert_near(total_j(bench, 100, 100), 200, 0);
    assert_int_equal(ledger_total(&bench->ledger).energy_uj, 100 * UJ_PER_J);
}

static void test_meter_that_sticks_between_readings_shows_no_dip(void **state)
{
    read_seconds(*state, 0, 100, 200, 210, 210, 210);
    assert_near(total_j(*state, 100, 100), 210, 0);
    assert_only_gap(*state, GAP_STUCK, 2900);
    restart(*state);
    read_seconds(*state, 0, 100, 200, 210, 220);
    assert_near(total_j(*state, 10, 100), 220, 0);
    assert_only_gap(*state, GAP_STUCK, 0);
}

static void test_passing_failure_does_not_rename_a_stall(void **state)
{
    struct bench *bench = *state;

    read_seconds(bench, 0, 100, 100, -1);
    ledger_give_up(&bench->ledger, bench->ledger.trouble, at_ns(3000));
    assert_only_gap(bench, GAP_STUCK, 2000);
}

static void test_stale_gauge_is_not_integrated(void **state)
{
    ((struct bench *)*state)->meter.domain.is_gauge = true;
    for (int time_s = 0; time_s <= 6; time_s++)
        show(*state, 1000 * time_s,
             (struct meter_reading){ 80 * UJ_PER_J, .is_stale = time_s >= 2 && time_s <= 4 });
    assert_near(total_j(*state, 80, 80), 160, 0);
    assert_only_gap(*state, GAP_STALE, 4000);
}

static void test_integrated_graphics_may_draw_nothing(void **state)
{
    ((struct bench *)*state)->meter.domain.name = "package-0/uncore";
    restart(*state);
    read_seconds(*state, 7, 7, 7, 7);
    assert_near(total_j(*state, 0, 0), 0, 0);
    assert_int_equal(((struct bench *)*state)->ledger.steps->len, 3);
}

static void test_one_failed_read_loses_nothing_and_more_are_a_gap(void **state)
{
    read_seconds(*state, 0, -1, 200, -1, -1, 500, 600);
    assert_near(total_j(*state, 100, 100), 300, 0);
    assert_only_gap(*state, GAP_UNREADABLE, 3000);
}

static void test_meter_that_never_worked_is_missed_only_in_the_total(void **state)
{
    read_seconds(*state, -1, -1, -1);
    assert_only_gap(*state, GAP_UNREADABLE, 2000);
    ((struct bench *)*state)->meter.domain.in_total = false;
    restart(*state);
    read_seconds(*state, -1, -1, -1);
    assert_only_gap(*state, GAP_UNREADABLE, 0);
}

static void test_slow_read_and_long_silence_are_gaps(void **state)
{
    struct bench *bench = *state;

    read_at(bench, 0, 0);
    ledger_add(&bench->ledger, &(struct ledger_reading){ { UJ_PER_J }, at_ns(1000), at_ns(4000) });
    read_at(bench, 5000, 50);
    read_at(bench, 600000, 60);
    read_at(bench, 630000, 90);
    assert_near(total_j(bench, 1, 1), 30, 0);
    assert_only_gap(bench, GAP_SLOW, 600000);
}

static void test_gauge_is_integrated_without_its_spikes_and_zeros(void **state)
{
    struct bench *bench = *state;

    bench->meter.domain.is_gauge = true;
    read_seconds(bench, 100, 200, 4e9, 200, 0, 0, 200, 100);
    assert_near(total_j(bench, 150, 200), 150 + 400 + 150, 0);
    assert_only_gap(bench, GAP_STUCK, 3000);
    bench->meter.is_average = true;
    restart(bench);
    read_seconds(bench, 100, 200, 300);
    assert_near(total_j(bench, 200, 300), 500, 0);
}

static void test_borrowed_second_is_prorated_at_both_ends(void **state)
{
    struct bench *bench = *state;

    ledger_end(&bench->ledger, at_ns(200));
    show(bench, 0, (struct meter_reading){ 0, at_ns(-700) });
    show(bench, 310, (struct meter_reading){ 100 * UJ_PER_J, at_ns(300) });
    assert_near(total_j(bench, 100, 100), 20, 0);
    assert_near(g_array_index(bench->ledger.steps, struct meter_step, 0).cut_error_uj, 8e6, 1);
    assert_int_equal(bench->ledger.gap_ns[GAP_PRORATED], 200 * NS_PER_MS);
}

static void test_steps_that_were_made_after_the_end_do_not_count(void **state)
{
    read_seconds(*state, 0, 100, 200, 300);
    ledger_end(&((struct bench *)*state)->ledger, at_ns(1500));
    assert_near(total_j(*state, 100, 100), 150, 0);
}

/* Whenever it updates, and wherever the run begins and ends between updates, each step has the
 * power that was drawn, to within the time between two polls and one count. */
static void test_steps_of_coarse_meters_have_the_times_of_their_energy(void **state)
{
    struct bench *bench = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(5);

    for (int trial = 0; trial < 300; trial++) {
        double power_w = g_rand_double_range(random, 200, 900), count_j = trial % 2 ? 1 : 1e-6;
        double phase_ms = g_rand_double_range(random, 0, 100);
        double end_ms = g_rand_double_range(random, 5, 2000);

        bench->meter.range_uj = 300 * UJ_PER_J;
        bench->meter.domain.resolution_uj = count_j * UJ_PER_J;
        restart(bench);
        ledger_end(&bench->ledger, at_ns(end_ms));
        for (int time_ms = 0; bench->ledger.until_ns < at_ns(end_ms); time_ms += 10) {
            int updates = (time_ms + phase_ms) / 100;
            uint64_t counts = updates * power_w / 10 / count_j;

            show(bench, time_ms,
                 (struct meter_reading){ counts * bench->meter.domain.resolution_uj %
                                         bench->meter.range_uj });
        }
        assert_near(total_j(bench, 0.85 * power_w, 1.15 * power_w), power_w * end_ms / 1000,
                    power_w * 0.011 + count_j);
        assert_only_gap(bench, GAP_STUCK, 0);
    }
}

#define bench_test(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        bench_test(test_wraps_lose_nothing),
        bench_test(test_reset_is_a_gap_and_counting_goes_on),
        bench_test(test_fall_is_no_wrap_where_the_range_is_unknown),
        bench_test(test_restart_that_the_meter_tells_of_is_a_gap_even_without_a_fall),
        bench_test(test_spike_and_the_way_back_are_a_gap),
        bench_test(test_surge_is_doubted_until_it_lasts),
        bench_test(test_small_range_hides_neither_a_reset_nor_a_second_wrap),
        bench_test(test_brief_stall_that_catches_up_loses_nothing),
        bench_test(test_first_step_after_a_stall_is_in_doubt),
        bench_test(test_brief_stall_that_does_not_catch_up_is_a_gap),
        bench_test(test_stuck_meter_is_a_gap_while_it_lasts),
        bench_test(test_meter_that_sticks_between_readings_shows_no_dip),
        bench_test(test_passing_failure_does_not_rename_a_stall),
        bench_test(test_stale_gauge_is_not_integrated),
        bench_test(test_integrated_graphics_may_draw_nothing),
        bench_test(test_one_failed_read_loses_nothing_and_more_are_a_gap),
        bench_test(test_meter_that_never_worked_is_missed_only_in_the_total),
        bench_test(test_slow_read_and_long_silence_are_gaps),
        bench_test(test_gauge_is_integrated_without_its_spikes_and_zeros),
        bench_test(test_borrowed_second_is_prorated_at_both_ends),
        bench_test(test_steps_that_were_made_after_the_end_do_not_count),
        bench_test(test_steps_of_coarse_meters_have_the_times_of_their_energy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
