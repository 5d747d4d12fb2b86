/* Whose energy it is, and that it all adds up, with many, late and missing readings. */
#include "unit.h"

#include "model/units.h"
#include "replay_scenes.h"

/* Far more kinds than the model has terms, of which ever new ones come to the fore. */
static struct task drifting(struct replay *replay, int cpu, int64_t now_ns)
{
    int kind = (now_ns / NS_PER_S * 5 + g_rand_int_range(replay->random, 0, 20)) % REPLAY_KINDS;

    return (struct task){ g_rand_int_range(replay->random, 0, 4) ? kind : REPLAY_IDLE,
                          g_rand_int_range(replay->random, 1, 40) * NS_PER_MS };
}

/* The two never run apart, so only the packages' own meters can tell. */
static void test_each_package_is_charged_to_what_ran_on_it(void **state)
{
    for (int has_node = 0; has_node < 2; has_node++) {
        struct replay_setup setup = two_threads();

        setup.next_task = side_by_side;
        setup.start_ns = NS_PER_S;
        setup.packages = 2;
        setup.node_w = 100 * has_node;
        g_autoptr(Replay) replay = replay_run(setup);

        assert_near(of_kind(replay, "energy_j", HOT), 80, 0.5);
        assert_near(of_kind(replay, "energy_j", COOL), 20, 0.5);
        assert_near(replay_ask(replay, "idle_j", "energy by="), 5 * (20 + setup.node_w), 1);
        assert_near(replay_ask(replay, "attributed_j", "energy domain=package-1"), 20, 0.5);
    }
}

static void test_a_gpu_inside_a_nodes_meter_goes_to_its_own_process(void **state)
{
    struct replay_setup setup = two_threads();

    setup.is_daemon = true;
    setup.node_w = 30;
    setup.gpu_w = 200;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_near(replay_ask(replay, "energy_j", "usage pid=1"), 65 + 1000, 5);
    assert_near(replay_ask(replay, "energy_j", "usage pid=2"), 30, 2);
    assert_near(basis_figure(replay, "by_gpu_util_j"), 1000, 5);
}

static struct task overlapping(struct replay *replay, int cpu, int64_t now_ns)
{
    int64_t second = now_ns / NS_PER_S - cpu;

    return (struct task){ second == 1 || second == 2 ? cpu : REPLAY_IDLE, NS_PER_S };
}

static void test_other_programs_have_their_own_price(void **state)
{
    struct replay_setup setup = two_threads();

    setup.next_task = overlapping;
    setup.unsampled_cpus = 1 << COOL;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_near(replay_ask(replay, "other_j", "energy"), 10, 1);
    assert_near(replay_ask(replay, "energy_j", "usage"), 40, 1);
}

static void test_a_late_reading_stays_with_its_own_second(void **state)
{
    struct replay_setup setup = two_threads();

    setup.is_daemon = true;
    setup.seconds = 10;
    setup.late_windows = 1;
    g_autoptr(Replay) waited = replay_run(setup);

    assert_near(of_kind(waited, "energy_j", HOT), 80, 1);
    assert_near(of_kind(waited, "energy_j", COOL), 15, 1);

    /* Too late to be waited for, hot's energy goes to nobody. */
    setup.seconds = 7;
    setup.late_windows = 4;
    g_autoptr(Replay) missed = replay_run(setup);

    assert_int_equal(missed->most_held, 1);
    assert_true(of_kind(missed, "energy_j", COOL) < 15 + 10);
    assert_true(replay_ask(missed, "attributed_j", "energy") < 20 + 15 + 2 * 10 + 1);
}

static void test_a_run_holds_back_only_the_seconds_of_new_work(void **state)
{
    g_autoptr(Replay) replay = replay_run(four_kinds(side_by_side, 19, 0));

    assert_int_equal(replay->most_held, 15);
    assert_int_equal(replay->held, 1);
}

static void test_what_ran_in_a_gap_is_charged_nothing(void **state)
{
    struct replay_setup setup = two_threads();

    setup.gap_ns[0] = 3500 * NS_PER_MS;
    setup.gap_ns[1] = 4500 * NS_PER_MS;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_near(of_kind(replay, "energy_j", HOT), 70, 1);
    assert_near(of_kind(replay, "energy_j", COOL), 7.5, 1);
}

static void test_a_user_is_not_told_of_anothers_phases(void **state)
{
    struct replay_setup setup = four_kinds(side_by_side, 4, 0);
    const char *const asked[] = { "usage by=phase", "phases", "jobs", "energy" };

    setup.has_two_users = true;
    g_autoptr(Replay) replay = replay_run(setup);

    for (size_t i = 0; i < G_N_ELEMENTS(asked); i++) {
        g_autofree char *basis = basis_of(replay, REPLAY_UID(0), asked[i]);

        assert_contains(basis, "k0");
        assert_null(strstr(basis, "k1"));
    }
    g_autofree char *basis =
        basis_of(replay, ADMINISTRATOR, "usage job=" G_STRINGIFY(STORE_RIG_UID));

    assert_null(strstr(basis, "k1"));
}

/* replay_run() checks each window's sums, and that the store has all that was measured. */
static void test_sums_are_exact_whatever_the_node_and_its_meters_do(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (guint32 seed = 0; seed < 16; seed++) {
        int64_t gap_ns = g_rand_int_range(random, 1000, 12000) * NS_PER_MS;
        struct replay_setup setup = {
            drifting,
            2 + seed % 3,
            22,
            seed % 3,
            .idle_w = seed % 5 * 20,
            .noise = seed % 4 * 0.2,
            .is_daemon = seed & 1,
            .step_ns = (int64_t[]){ 0, 73, 1000, 2600 }[seed / 2 % 4] * NS_PER_MS,
            .lacks_agent = g_rand_boolean(random),
            .has_two_users = g_rand_boolean(random),
            .unsampled_cpus = g_rand_boolean(random),
            .late_windows = g_rand_int_range(random, 0, 6),
            .gap_ns = { gap_ns, gap_ns + g_rand_int_range(random, 0, 3000) * NS_PER_MS },
            .node_w = seed % 3 ? 30 * g_rand_boolean(random) : 0,
            .seed = seed,
        };

        for (int kind = 0; kind < REPLAY_KINDS; kind++)
            setup.power_w[kind] = g_rand_int_range(random, 0, 30);
        g_autoptr(Replay) replay = replay_run(setup);
        double attributed_j = replay_ask(replay, "attributed_j", "energy by=");

        assert_near(replay_ask(replay, "energy_j", "usage by=thread"), attributed_j, 1e-6);
        if (!setup.lacks_agent)
            assert_near(replay_ask(replay, "energy_j", "phases"), attributed_j, 1e-6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_package_is_charged_to_what_ran_on_it),
        cmocka_unit_test(test_a_gpu_inside_a_nodes_meter_goes_to_its_own_process),
        cmocka_unit_test(test_other_programs_have_their_own_price),
        cmocka_unit_test(test_a_late_reading_stays_with_its_own_second),
        cmocka_unit_test(test_a_run_holds_back_only_the_seconds_of_new_work),
        cmocka_unit_test(test_what_ran_in_a_gap_is_charged_nothing),
        cmocka_unit_test(test_a_user_is_not_told_of_anothers_phases),
        cmocka_unit_test(test_sums_are_exact_whatever_the_node_and_its_meters_do),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
