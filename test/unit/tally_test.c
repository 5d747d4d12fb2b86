/* Scales, coverage and shared-out counts, from made-up readings. */
#include "unit.h"

#include "collect/tally.h"
#include "model/each.h"
#include "model/units.h"

#define CPUS 4

static void test_scale_makes_up_for_the_turns_of_others(void **state)
{
    struct tally_cpu cpu = { 0 };

    tally_read(&cpu, 250, 1000);
    assert_near(tally_scale(&cpu), 4, 1e-9);
    tally_read(&cpu, 5, 1000);
    assert_near(tally_scale(&cpu), 1, 0);
    tally_read(&cpu, 995, 1000);
    assert_near(tally_scale(&cpu), 1, 0);
    tally_read(&cpu, 1200, 1000);
    assert_near(tally_scale(&cpu), 1, 0);
    tally_read(&cpu, 800, 1000);
    assert_near(tally_scale(&cpu), 1, 0);
    tally_read(&cpu, 800, 1000);
    assert_near(tally_scale(&cpu), 1.25, 1e-9);
}

static void test_coverage_goes_by_where_the_work_was(void **state)
{
    struct tally_cpu halved = { 0 }, whole = { 0 };
    struct tally tally = { 0 };

    tally_read(&halved, 1, 2);
    tally_add(&tally, &halved, 600 * NS_PER_MS, 1);
    /* One of a kind that lacks the event, an idle one of that kind, and one that closed it. */
    tally_add(&tally, &whole, 200 * NS_PER_MS, 0);
    tally_add(&tally, &whole, 0, 0);
    tally_add(&tally, &whole, 200 * NS_PER_MS, 0.5);
    struct event_row row = tally_row(&tally, "cycles", 1000);

    assert_int_equal(row.enabled_ns, 700);
    assert_int_equal(row.running_ns, 400);
}

static void test_event_that_never_ran_stands_for_nothing(void **state)
{
    struct tally_cpu cpu = { 0 };
    struct tally tally = { 0 };

    tally_read(&cpu, 0, NS_PER_S);
    /* An idle second says nothing new. */
    tally_read(&cpu, 0, 0);
    tally_add(&tally, &cpu, 0, 1);
    assert_int_equal(tally_row(&tally, "cycles", NS_PER_S).enabled_ns, 0);
    assert_int_equal(tally_row(&tally, "cycles", NS_PER_S).running_ns, 0);
}

static void test_each_cpus_count_is_shared_evenly_by_what_ran_there(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);

    for (int round = 0; round < 200; round++) {
        struct tally_cpu cpus[CPUS], *by_number[CPUS];
        int64_t counts[CPUS], takers[CPUS] = { 0 }, got[CPUS] = { 0 };
        struct batch batch;

        batch_init(&batch);
        for (int i = 0; i < CPUS; i++) {
            counts[i] = g_rand_int(random) >> g_rand_int_range(random, 0, 32);
            cpus[i] = (struct tally_cpu){ .unshared = counts[i] };
            by_number[i] = &cpus[i];
        }
        for (int i = g_rand_int_range(random, 0, 30); i > 0; i--) {
            struct sample sample = { .cpu = g_rand_int_range(random, 0, CPUS),
                                     .event = g_rand_boolean(random) };

            takers[sample.cpu] += sample.event == EVENT_CPU_CLOCK;
            g_array_append_val(batch.samples, sample);
        }
        uint64_t given = tally_share_out(&batch, 2, by_number, CPUS);

        EACH (struct sample, sample, batch.samples) {
            if (sample->event == 2)
                assert_near(sample->weight, (double)counts[sample->cpu] / takers[sample->cpu], 1);
            got[sample->cpu] += sample->weight;
            given -= sample->weight;
        }
        assert_int_equal(given, 0);
        for (int i = 0; i < CPUS; i++) {
            assert_int_equal(got[i], takers[i] ? counts[i] : 0);
            assert_int_equal(cpus[i].unshared, counts[i] - got[i]);
        }
        batch_clear(&batch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scale_makes_up_for_the_turns_of_others),
        cmocka_unit_test(test_coverage_goes_by_where_the_work_was),
        cmocka_unit_test(test_event_that_never_ran_stands_for_nothing),
        cmocka_unit_test(test_each_cpus_count_is_shared_evenly_by_what_ran_there),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
