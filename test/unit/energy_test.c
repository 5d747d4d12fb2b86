/* The power model, on replayed nodes whose truth is known. */
#include "unit.h"

#include <inttypes.h>
#include <math.h>

#include "model/units.h"
#include "replay.h"

enum {
    HOT,
    COOL
};

#define KINDS 4

/* Two threads run idle/idle, hot/idle, hot/hot, hot/cool and cool/cool for a second each. */
static struct task hot_and_cool(struct replay *replay, int cpu, int64_t now_ns)
{
    static const int stages[][2] = { { REPLAY_IDLE, REPLAY_IDLE },
                                     { HOT, REPLAY_IDLE },
                                     { HOT, HOT },
                                     { HOT, COOL },
                                     { COOL, COOL } };

    return (struct task){ now_ns < 5 * NS_PER_S ? stages[now_ns / NS_PER_S][cpu] : REPLAY_IDLE,
                          NS_PER_S };
}

static struct task dataflow(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ g_rand_int_range(replay->random, 0, KINDS), NS_PER_MS };
}

static struct task longer_tasks(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ g_rand_int_range(replay->random, REPLAY_IDLE, KINDS),
                          g_rand_int_range(replay->random, 10, 300) * NS_PER_MS };
}

static struct task side_by_side(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ cpu, NS_PER_MS };
}

static struct task in_turn(struct replay *replay, int cpu, int64_t now_ns)
{
    return (struct task){ now_ns / NS_PER_MS % KINDS, NS_PER_MS };
}

/* Far more kinds than the model has terms, of which ever new ones come to the fore. */
static struct task drifting(struct replay *replay, int cpu, int64_t now_ns)
{
    int kind = (now_ns / NS_PER_S * 5 + g_rand_int_range(replay->random, 0, 20)) % REPLAY_KINDS;

    return (struct task){ g_rand_int_range(replay->random, 0, 4) ? kind : REPLAY_IDLE,
                          g_rand_int_range(replay->random, 1, 40) * NS_PER_MS };
}

static struct replay_setup two_threads(void)
{
    return (struct replay_setup){ hot_and_cool, 2, 5, .idle_w = 10, .power_w = { 20, 5 } };
}

static struct replay_setup four_kinds(struct task (*next_task)(struct replay *, int, int64_t),
                                      int seconds, guint32 seed)
{
    return (struct replay_setup){ next_task,
                                  4,
                                  seconds,
                                  .idle_w = 10,
                                  .power_w = { 20, 14, 9, 4 },
                                  .noise = 0.03,
                                  .start_ns = NS_PER_S,
                                  .seed = seed };
}

static double of_kind(const struct replay *replay, const char *column, int kind)
{
    return replay->setup.lacks_agent ? replay_ask(replay, column, "usage thread=%d", kind + 1)
                                     : replay_ask(replay, column, "usage phase=k%d", kind);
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

static char *basis_of(const struct replay *replay, uint32_t uid, const char *words)
{
    json_auto_t *answer = replay_answer(replay, uid, words);

    return json_dumps(json_object_get(answer, "quality"), 0);
}

static double basis_figure(const struct replay *replay, const char *name)
{
    json_auto_t *answer = replay_answer(replay, ADMINISTRATOR, "usage");

    return json_number_value(
        json_object_get(json_object_get(json_object_get(answer, "quality"), "energy"), name));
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
    setup.late_windows = 2;
    g_autoptr(Replay) waited = replay_run(setup);

    assert_near(of_kind(waited, "energy_j", HOT), 80, 1);
    assert_near(of_kind(waited, "energy_j", COOL), 15, 1);

    /* Too late to be waited for, hot's energy goes to nobody. */
    setup.seconds = 7;
    setup.late_windows = 4;
    g_autoptr(Replay) missed = replay_run(setup);

    assert_true(of_kind(missed, "energy_j", COOL) < 15 + 10);
    assert_true(replay_ask(missed, "attributed_j", "energy") < 20 + 15 + 2 * 10 + 1);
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
        cmocka_unit_test(test_a_hot_phase_is_charged_more_than_a_cool_one_beside_it),
        cmocka_unit_test(test_it_does_not_matter_where_in_a_second_phases_change),
        cmocka_unit_test(test_a_short_run_learns_idle_power_from_its_end),
        cmocka_unit_test(test_idle_power_is_unknown_while_the_load_never_varies),
        cmocka_unit_test(test_tasks_far_shorter_than_a_reading_get_their_own_energy),
        cmocka_unit_test(test_one_reading_a_second_takes_twenty_minutes_for_that),
        cmocka_unit_test(test_without_the_agent_functions_are_told_apart),
        cmocka_unit_test(test_kinds_that_always_run_together_are_named_and_split_by_cpu_time),
        cmocka_unit_test(test_noise_makes_no_difference_between_kinds_that_draw_the_same),
        cmocka_unit_test(test_errors_are_about_as_large_as_stated),
        cmocka_unit_test(test_each_package_is_charged_to_what_ran_on_it),
        cmocka_unit_test(test_a_gpu_inside_a_nodes_meter_goes_to_its_own_process),
        cmocka_unit_test(test_other_programs_have_their_own_price),
        cmocka_unit_test(test_a_late_reading_stays_with_its_own_second),
        cmocka_unit_test(test_what_ran_in_a_gap_is_charged_nothing),
        cmocka_unit_test(test_a_user_is_not_told_of_anothers_phases),
        cmocka_unit_test(test_sums_are_exact_whatever_the_node_and_its_meters_do),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
