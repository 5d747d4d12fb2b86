/* How well the power model prices work, on replayed nodes whose truth is known. */
#include "unit.h"

#include <inttypes.h>
#include <math.h>

#include "model/units.h"
#include "replay_scenes.h"

static struct task dataflow(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ g_rand_int_range(replay->random, 0, KINDS), NS_PER_MS };
}

static struct task longer_tasks(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ g_rand_int_range(replay->random, REPLAY_IDLE, KINDS),
                          g_rand_int_range(replay->random, 10, 300) * NS_PER_MS };
}

static struct task in_turn(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ now_ns / NS_PER_MS % KINDS, NS_PER_MS };
}

static double error_j(const struct replay *replay, int kind)
{
    return fabs(of_kind(replay, "energy_j", kind) - replay->energy_j[kind]);
}

/* Of a split of the true total by the true CPU times. */
static double cpu_split_error_j(const struct replay *replay, int kind)
{
    double energy_j = 0, cpu_s = 0;

    for (int i = 0; i < KINDS; i++) {
        energy_j += replay->energy_j[i];
        cpu_s += replay->cpu_s[i];
    }
    return fabs(energy_j * replay->cpu_s[kind] / cpu_s - replay->energy_j[kind]);
}

static void test_a_hot_phase_is_charged_more_than_a_cool_one_beside_it(void **state)
{
    for (int is_daemon = 0; is_daemon < 2; is_daemon++) {
        struct replay_setup setup = two_threads();

        setup.is_daemon = is_daemon;
        g_autoptr(Replay) replay = replay_run(setup);

        assert_near(replay_ask(replay, "measured_j", "energy"), 145, 0.001);
        assert_near(replay_ask(replay, "idle_j", "energy"), 50, 1);
        assert_near(of_kind(replay, "energy_j", HOT), 80, 1);
        assert_near(of_kind(replay, "energy_j", COOL), 15, 1);
        assert_near(replay_ask(replay, "energy_per_call_j", "phases phase=k0"), 20, 0.3);
        assert_near(replay_ask(replay, "mean_w",
                               "usage by=time step=1 from=%" PRId64 " to=%" PRId64, T0 + 3, T0 + 4),
                    25, 1);
        assert_near(replay_ask(replay, "energy_j", "jobs"), 95, 1);
        assert_near(replay_ask(replay, "node_energy_j", "jobs"), 145, 0.001);
        assert_near(basis_figure(replay, "by_fit_j"), 95, 1);
    }
}

static void test_it_does_not_matter_where_in_a_second_phases_change(void **state)
{
    for (int tenths = 1; tenths < 10; tenths++) {
        struct replay_setup setup = two_threads();

        setup.is_daemon = true;
        setup.seconds = 6;
        setup.start_ns = tenths * NS_PER_S / 10;
        g_autoptr(Replay) replay = replay_run(setup);

        assert_near(of_kind(replay, "energy_j", HOT), 80, 5);
        assert_near(of_kind(replay, "energy_j", COOL), 15, 5);
    }
}

static struct task cool_then_hot_then_idle(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ !now_ns                     ? COOL
                          : now_ns < 3 * NS_PER_S / 2 ? HOT
                                                      : REPLAY_IDLE,
                          3 * NS_PER_S / 4 };
}

static void test_a_short_run_learns_idle_power_from_its_end(void **state)
{
    struct replay_setup setup = two_threads();

    setup.next_task = cool_then_hot_then_idle;
    setup.seconds = 2;
    setup.noise = 0.03;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_near(of_kind(replay, "energy_j", COOL), 7.5, 0.5);
    assert_near(of_kind(replay, "energy_j", HOT), 30, 0.5);
}

/* A third CPU runs a cool service: a fifth of the time, or only at the start. */
static struct task beside_a_service(struct replay *replay, int cpu, int64_t now_ns)
{
    int64_t scene_ns = now_ns - (replay->setup.seconds - 5) * NS_PER_S;

    if (cpu < 2)
        return scene_ns < 0 ? (struct task){ REPLAY_IDLE, NS_PER_S }
                            : two_threads().next_task(replay, cpu, scene_ns);
    bool is_busy = replay->setup.seed ? now_ns < 400 * NS_PER_MS : now_ns / NS_PER_MS % 500 == 0;

    return (struct task){ is_busy ? COOL + 1 : REPLAY_IDLE, 100 * NS_PER_MS };
}

static void test_a_daemon_finds_idle_power_beside_a_service(void **state)
{
    for (guint32 seed = 0; seed < 2; seed++) {
        struct replay_setup setup = two_threads();

        setup.next_task = beside_a_service;
        setup.cpus = 3;
        setup.power_w[COOL + 1] = 5;
        setup.is_daemon = true;
        setup.seconds = seed ? 5 : 8;
        setup.seed = seed;
        g_autoptr(Replay) replay = replay_run(setup);

        assert_near(replay_ask(replay, "idle_j", "energy"), 10 * setup.seconds, 5);
        assert_near(of_kind(replay, "energy_j", HOT), 80, 5);
        assert_near(of_kind(replay, "energy_j", COOL), 15, 5);
    }
}

static void test_idle_power_is_unknown_while_the_load_never_varies(void **state)
{
    struct replay_setup setup = four_kinds(dataflow, 3, 1);

    setup.start_ns = 0;
    g_autoptr(Replay) replay = replay_run(setup);
    g_autofree char *basis = basis_of(replay, ADMINISTRATOR, "usage");

    assert_near(replay_ask(replay, "idle_j", "energy"), 0, 0);
    assert_true(replay_ask(replay, "energy_error_j", "usage") > 30 / 2.0);
    assert_contains(basis, "\"idle_known\": false");
}

static void assert_halves_the_error(const struct replay *replay)
{
    double fitted_j = 0, split_j = 0;

    for (int kind = 0; kind < KINDS; kind++) {
        fitted_j += error_j(replay, kind);
        split_j += cpu_split_error_j(replay, kind);
    }
    assert_near(fitted_j, 0, split_j / 2);
}

static void test_tasks_far_shorter_than_a_reading_get_their_own_energy(void **state)
{
    for (guint32 seed = 0; seed < 4; seed++) {
        g_autoptr(Replay) replay = replay_run(four_kinds(dataflow, 20, seed));

        for (int kind = 0; kind < KINDS; kind++) {
            assert_near(error_j(replay, kind), 0, cpu_split_error_j(replay, kind) / 2);
            assert_near(replay_ask(replay, "energy_per_call_j", "phases phase=k%d", kind) *
                            replay->calls[kind],
                        of_kind(replay, "energy_j", kind), 0.2);
        }
    }
}

/* Each reading then averages 4,000 tasks, whose mix hardly varies. */
static void test_one_reading_a_second_takes_twenty_minutes_for_that(void **state)
{
    struct replay_setup setup = four_kinds(dataflow, 1200, 0);

    setup.is_daemon = true;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_halves_the_error(replay);
}

static void test_without_the_agent_functions_are_told_apart(void **state)
{
    struct replay_setup setup = four_kinds(dataflow, 10, 1);

    setup.lacks_agent = true;
    g_autoptr(Replay) replay = replay_run(setup);

    assert_halves_the_error(replay);
}

static void test_kinds_that_always_run_together_are_named_and_split_by_cpu_time(void **state)
{
    for (guint32 seed = 0; seed < 4; seed++) {
        struct replay_setup setup = four_kinds(seed % 2 ? side_by_side : in_turn, 10, seed);

        setup.is_daemon = seed / 2;
        g_autoptr(Replay) replay = replay_run(setup);
        g_autofree char *basis = basis_of(replay, ADMINISTRATOR, "usage by=phase");
        double power_w =
            replay_ask(replay, "energy_j", "usage") / replay_ask(replay, "cpu_s", "usage");

        assert_contains(basis, "cannot tell these apart");
        assert_near(basis_figure(replay, "by_fit_j"), 0, 0);
        for (int kind = 0; kind < KINDS; kind++) {
            g_autofree char *entry = g_strdup_printf("{\"name\": \"k%d\"", kind);

            assert_contains(basis, entry);
            assert_near(of_kind(replay, "energy_j", kind) / of_kind(replay, "cpu_s", kind), power_w,
                        0.02 * power_w);
            assert_near(error_j(replay, kind), 0, 2.5 * of_kind(replay, "energy_error_j", kind));
        }
    }
}

static void test_noise_makes_no_difference_between_kinds_that_draw_the_same(void **state)
{
    for (guint32 seed = 0; seed < 8; seed++) {
        struct replay_setup setup = four_kinds(seed % 2 ? dataflow : longer_tasks, 6, seed);

        setup.noise = 0.1;
        for (int kind = 0; kind < KINDS; kind++)
            setup.power_w[kind] = 12;
        g_autoptr(Replay) replay = replay_run(setup);

        assert_near(basis_figure(replay, "by_fit_j"), 0, 0);
    }
}

static void test_errors_are_about_as_large_as_stated(void **state)
{
    const int runs = 12;
    double squares = 0;

    for (int seed = 0; seed < runs; seed++) {
        struct replay_setup setup =
            four_kinds(seed % 3 ? longer_tasks : dataflow, seed % 3 == 1 ? 60 : 6, seed);

        setup.is_daemon = seed % 3 == 1;
        g_autoptr(Replay) replay = replay_run(setup);

        for (int kind = 0; kind < KINDS; kind++)
            squares += pow(error_j(replay, kind) / of_kind(replay, "energy_error_j", kind), 2);
    }
    assert_near(sqrt(squares / runs / KINDS), 0.85, 0.45);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_hot_phase_is_charged_more_than_a_cool_one_beside_it),
        cmocka_unit_test(test_it_does_not_matter_where_in_a_second_phases_change),
        cmocka_unit_test(test_a_short_run_learns_idle_power_from_its_end),
        cmocka_unit_test(test_a_daemon_finds_idle_power_beside_a_service),
        cmocka_unit_test(test_idle_power_is_unknown_while_the_load_never_varies),
        cmocka_unit_test(test_tasks_far_shorter_than_a_reading_get_their_own_energy),
        cmocka_unit_test(test_one_reading_a_second_takes_twenty_minutes_for_that),
        cmocka_unit_test(test_without_the_agent_functions_are_told_apart),
        cmocka_unit_test(test_kinds_that_always_run_together_are_named_and_split_by_cpu_time),
        cmocka_unit_test(test_noise_makes_no_difference_between_kinds_that_draw_the_same),
        cmocka_unit_test(test_errors_are_about_as_large_as_stated),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
