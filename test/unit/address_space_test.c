/* Address spaces, against an array with one entry for each address. */
#include "unit.h"

#include "collect/address_space.h"

#define ADDRESSES 64
#define PROCESSES 4

static struct mapping *add(struct address_space **space, uint64_t start, uint64_t end)
{
    struct mapping *mapping = mapping_new(&(struct mapping_facts){ start, end, .path = "" }, 0);

    address_space_add(space, mapping);
    return mapping;
}

static void test_latest_mapping_shows_and_forks_do_not_see_each_others(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct {
        struct address_space *space;
        struct mapping *at[ADDRESSES];
    } processes[PROCESSES] = { 0 };

    for (int step = 0; step < 3000; step++) {
        int one = g_rand_int(random) % PROCESSES, parent = g_rand_int(random) % PROCESSES;
        int start = g_rand_int(random) % (ADDRESSES - 16);
        int end = start + g_rand_int_range(random, 1, 16);

        if (step % 5 == 0) {
            address_space_ref(processes[parent].space);
            address_space_unref(processes[one].space);
            processes[one] = processes[parent];
        } else {
            struct mapping *mapping = add(&processes[one].space, start, end);

            for (int address = start; address < end; address++)
                processes[one].at[address] = mapping;
        }
        for (int i = 0; i < PROCESSES; i++) {
            for (int address = 0; address < ADDRESSES; address++)
                assert_ptr_equal(address_space_find(processes[i].space, address),
                                 processes[i].at[address]);
        }
    }
    for (int i = 0; i < PROCESSES; i++)
        address_space_unref(processes[i].space);
}

static void test_full_space_stops_growing_but_shows_nothing_stale(void **state)
{
    struct address_space *space = NULL;
    const uint64_t count = 20000;

    for (uint64_t i = 0; i < count; i++)
        add(&space, 10 * i, 10 * i + 10);
    assert_null(address_space_find(space, 10 * count - 1));
    struct mapping *newer = add(&space, 15, 25);

    assert_ptr_equal(address_space_find(space, 15), newer);
    assert_ptr_equal(address_space_find(space, 24), newer);
    assert_int_equal(address_space_find(space, 30)->start, 30);
    address_space_unref(space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_latest_mapping_shows_and_forks_do_not_see_each_others),
        cmocka_unit_test(test_full_space_stops_growing_but_shows_nothing_stale),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
