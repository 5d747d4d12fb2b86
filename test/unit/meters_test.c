/* The meters' threads, on a scripted source that takes the place of the real ones. */
#include "unit.h"

#include <errno.h>

#include "collect/clocks.h"
#include "collect/meters.h"
#include "collect/node_busy.h"
#include "model/each.h"

enum {
    HANGING,
    HEALTHY,
    DEVICE,
    METERS
};

static const char *const names[METERS] = { "package-0", "package-1", "gpu-0" };
static int hangs, opened[METERS];

static void find_chips(struct meter_site *site, GPtrArray *offers)
{
    for (int i = HANGING; i <= HEALTHY; i++)
        meter_offer(offers, names[i], "")->index = i;
}

static void find_device(struct meter_site *site, GPtrArray *offers)
{
    meter_offer(offers, names[DEVICE], "")->index = DEVICE;
}

static int open_meter(struct meter *meter, struct meter_site *site)
{
    g_atomic_int_inc(&opened[meter->index]);
    return 0;
}

/* One watt. */
static int read_meter(struct meter *meter, struct meter_reading *reading)
{
    while (meter->index == HANGING && g_atomic_int_get(&hangs))
        g_usleep(G_USEC_PER_SEC);
    reading->time_ns = clock_raw_ns();
    reading->value = reading->time_ns / NS_PER_US;
    return 0;
}

static void close_meter(struct meter *meter)
{
    g_atomic_int_add(&opened[meter->index], -1);
}

const struct meter_source *const meter_sources[] = {
    &(struct meter_source){ "chips", false, NULL, find_chips, open_meter, read_meter, close_meter },
    &(struct meter_source){ "gpus", true, NULL, find_device, open_meter, read_meter, close_meter },
    NULL,
};

static void lend_nothing(GArray *totals)
{
}

/* They last as long as the program. */
static struct meters *meters;
static GArray *steps;

static uint64_t last_step_end_ns(int index)
{
    uint64_t end_ns = 0;

    EACH (struct meter_step, step, steps) {
        assert_near(step->energy_uj, (double)(step->end_ns - step->start_ns) / NS_PER_US, 2);
        end_ns = g_str_equal(step->domain->name, names[index]) ? step->end_ns : end_ns;
    }
    return end_ns;
}

static void await_step(int index)
{
    for (uint64_t now_ns = clock_raw_ns(); last_step_end_ns(index) <= now_ns; g_usleep(2000)) {
        assert_true(clock_raw_ns() < now_ns + 60 * NS_PER_S);
        meters_take(meters, steps);
    }
}

static bool has_gap(int index, enum gap_kind kind)
{
    struct window *window = window_new();
    bool found = false;

    meters_report(meters, window);
    EACH (struct gap_row, row, window->gaps)
        found |= g_str_equal(row->domain->name, names[index]) && row->kind == kind;
    window_free(window);
    return found;
}

static int start(void **state)
{
    g_autoptr(Opener) opener = opener_new_local("/nonexistent");

    steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step));
    meters = meters_new(opener, "/nonexistent", lend_nothing,
                        g_array_new(FALSE, FALSE, sizeof(struct source_row)));
    return 0;
}

static void test_pause_lets_go_of_devices_alone(void **state)
{
    await_step(DEVICE);
    assert_true(meters_pause(meters, true, 60 * NS_PER_S));
    await_step(HEALTHY);
    assert_int_equal(g_atomic_int_get(&opened[DEVICE]), 0);
    assert_true(meters_pause(meters, false, 0));
    await_step(DEVICE);
    assert_int_equal(g_atomic_int_get(&opened[DEVICE]), 1);
    assert_true(has_gap(DEVICE, GAP_PAUSED));
}

static void test_hanging_meter_holds_up_neither_the_others_nor_the_end(void **state)
{
    await_step(HANGING);
    g_atomic_int_set(&hangs, true);
    for (int i = 0; i < 15; i++)
        await_step(HEALTHY);
    uint64_t end_ns = clock_raw_ns();

    meters_finish(meters, end_ns);
    meters_take(meters, steps);
    assert_int_equal(meters_read_until_ns(meters, NULL), end_ns);
    assert_true(last_step_end_ns(HANGING) < last_step_end_ns(HEALTHY));
    assert_true(last_step_end_ns(HEALTHY) <= end_ns);
    assert_true(has_gap(HANGING, GAP_SLOW));
}

static void test_busy_time_is_what_a_cpu_did_not_rest_while_it_was_online(void **state)
{
    g_autoptr(GArray) second = g_array_new(FALSE, FALSE, sizeof(uint16_t));
    struct node_busy *busy = node_busy_new();

    g_array_append_vals(second, &(uint16_t){ 2 }, 1);
    node_busy_parse(busy, "cpu 0\ncpu0 0 0 0 500 0 0 0 0\ncpu2 0 0 0 100 0 0 0 0\n", NS_PER_S);
    node_busy_parse(busy, "cpu 0\ncpu0 9 0 0 560 10 0 0 5\ncpu2 9 0 0 100 0 0 0 0\n", 2 * NS_PER_S);
    node_busy_parse(busy, "cpu 0\ncpu0 9 0 0 660 10 0 0 5\n", 3 * NS_PER_S);
    node_busy_parse(busy, "cpu 0\ncpu0 9 0 0 761 10 0 0 5\ncpu2 9 0 0 100 0 0 0 0\n", 4 * NS_PER_S);
    assert_int_equal(node_busy_ns(busy, second), NS_PER_S);
    assert_int_equal(node_busy_ns(busy, NULL), 1250 * NS_PER_MS);
    node_busy_free(busy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pause_lets_go_of_devices_alone),
        cmocka_unit_test(test_hanging_meter_holds_up_neither_the_others_nor_the_end),
        cmocka_unit_test(test_busy_time_is_what_a_cpu_did_not_rest_while_it_was_online),
    };

    return cmocka_run_group_tests(tests, start, NULL);
}
