#include "unit.h"

#include "symbols/by_start.h"

struct row {
    uint64_t start, rest;
};

static int compare(const void *a, const void *b)
{
    const struct row *x = a, *y = b;

    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    return (x->rest > y->rest) - (x->rest < y->rest);
}

static void test_order_is_that_of_comparing_for_any_count_and_spread(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(8);

    for (int spread_bits = 0; spread_bits < 40; spread_bits++) {
        g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct row));
        g_autoptr(GArray) expected = g_array_new(FALSE, FALSE, sizeof(struct row));

        for (int left = g_rand_int_range(random, 1, 3000); left > 0; left--) {
            uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
            struct row row = { UINT64_C(0xffff800000000123) + bits % (UINT64_C(1) << spread_bits),
                               g_rand_int(random) };

            g_array_append_val(rows, row);
            g_array_append_val(expected, row);
        }
        g_array_sort(expected, compare);
        by_start_sort(rows, compare);
        assert_memory_equal(rows->data, expected->data, rows->len * sizeof(struct row));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_order_is_that_of_comparing_for_any_count_and_spread),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
