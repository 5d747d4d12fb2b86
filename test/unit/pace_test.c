#include "unit.h"

#include "collect/pace.h"

#define PROCESSES_MAX 256

static void check(unsigned processes, uint32_t totals, unsigned longest_gap, uint64_t most_read)
{
    struct pace paces[PROCESSES_MAX] = { 0 };
    unsigned read_at[PROCESSES_MAX] = { 0 };
    uint64_t user_totals = 0;

    for (unsigned i = 0; i < processes; i++)
        pace_note_reading(&paces[i], &user_totals, totals);
    for (unsigned window = 1; window < 200; window++) {
        uint64_t read = 0;

        for (unsigned i = 0; i < processes; i++) {
            assert_in_range(window - read_at[i], 1, longest_gap);
            if (!pace_is_due(&paces[i], user_totals, window + i))
                continue;
            pace_note_reading(&paces[i], &user_totals, totals);
            read_at[i] = window;
            read += totals;
        }
        assert_in_range(read, 0, most_read);
    }
    for (unsigned i = 0; i < processes; i++)
        pace_note_reading(&paces[i], &user_totals, 0);
    assert_int_equal(user_totals, 0);
}

static void test_a_few_totals_are_read_in_every_window(void **state)
{
    check(4, 2000, 1, PACE_TOTALS_PER_WINDOW);
    check(PROCESSES_MAX, PACE_FEW_TOTALS, 1, UINT64_MAX);
}

static void test_many_totals_are_spread_evenly_over_at_most_a_minute(void **state)
{
    GRand *random = g_rand_new_with_seed(1);

    for (int i = 0; i < 50; i++) {
        uint32_t totals = g_rand_int_range(random, PACE_FEW_TOTALS + 1, 1900);

        check(g_rand_int_range(random, 1, PROCESSES_MAX), totals, PACE_LONGEST_GAP_WINDOWS,
              PACE_TOTALS_PER_WINDOW + totals);
    }
    check(PROCESSES_MAX, 16000, PACE_LONGEST_GAP_WINDOWS, UINT64_MAX);
    g_rand_free(random);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_few_totals_are_read_in_every_window),
        cmocka_unit_test(test_many_totals_are_spread_evenly_over_at_most_a_minute),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
