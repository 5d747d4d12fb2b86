#include "unit.h"

#include "query/plan.h"
#include "query/times.h"

#define DAY_S 86400

static const int64_t steps_s[] = { 1, 10, 60, 600, 3600 };

/* A store as its writer leaves it at now_s. */
static GArray *tiers_at(int64_t now_s, const int64_t *kept_for_s)
{
    GArray *tiers = g_array_new(false, false, sizeof(struct tier));

    for (size_t i = 0; i < G_N_ELEMENTS(steps_s); i++) {
        struct tier tier = { steps_s[i], MAX(now_s - kept_for_s[i], 0),
                             round_down(now_s, steps_s[i]) };

        g_array_append_val(tiers, tier);
    }
    return tiers;
}

static void assert_plan(const GArray *tiers, struct plan_goal goal, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(Plan) plan = { 0 };

    plan_make(&plan, tiers, goal);
    for (size_t i = 0; i < plan.segments->len; i++) {
        const struct segment *segment = &g_array_index(plan.segments, struct segment, i);

        g_string_append_printf(text, "%d:%d-%d ", (int)segment->step_s, (int)segment->from_s,
                               (int)segment->to_s);
    }
    assert_string_equal(g_strchomp(text->str), expected);
}

static void test_coarse_windows_fill_the_middle(void **state)
{
    g_autoptr(GArray) tiers = tiers_at(7875, (int64_t[]){ DAY_S, DAY_S, DAY_S, DAY_S, DAY_S });

    assert_plan(tiers, (struct plan_goal){ 2929, 7875, .finest_s = 1 },
                "1:2929-2930 10:2930-2940 60:2940-3000 600:3000-3600 3600:3600-7200 600:7200-7800 "
                "60:7800-7860 10:7860-7870 1:7870-7875");
    assert_plan(tiers, (struct plan_goal){ 0, 7200, .step_s = 120, .finest_s = 1 }, "60:0-7200");
    assert_plan(tiers, (struct plan_goal){ 7861, 7875, .finest_s = 10 },
                "10:7860-7870 10:7870-7880");
}

static void test_preferred_tier_is_used_as_far_back_as_it_is_kept(void **state)
{
    g_autoptr(GArray) tiers = tiers_at(14400, (int64_t[]){ 300, 300, 6000, DAY_S, DAY_S });

    assert_plan(tiers, (struct plan_goal){ 0, 14400, .finest_s = 1, .preferred_s = 60 },
                "3600:0-7200 600:7200-8400 60:8400-14400");
}

static void test_time_that_no_tier_keeps_is_left_out(void **state)
{
    g_autoptr(GArray) tiers = tiers_at(14400, (int64_t[]){ 300, 300, 600, 3600, 7200 });

    assert_plan(tiers, (struct plan_goal){ 0, 14400, .finest_s = 1 }, "3600:7200-14400");
    assert_plan(tiers, (struct plan_goal){ 0, 100, .finest_s = 1 }, "");
}

static void assert_segment_is_whole(const struct segment *segment, const GArray *tiers,
                                    int64_t finest_s)
{
    const struct tier *tier = &g_array_index(tiers, struct tier, 0);

    while (tier->step_s != segment->step_s)
        tier++;
    assert_true(segment->from_s < segment->to_s && segment->step_s >= finest_s);
    assert_true(segment->from_s % tier->step_s == 0 && segment->to_s % tier->step_s == 0);
    assert_true(segment->from_s >= tier->kept_from_s);
    assert_true(segment->to_s <= tier->closed_until_s || tier->step_s == finest_s);
    assert_int_equal(segment->is_open, segment->to_s > tier->closed_until_s);
}

static void test_any_plan_covers_its_range_exactly_once(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 20000; round++) {
        int64_t now_s = g_rand_int_range(random, 1, 2 * DAY_S), at_s;
        int64_t fine_s = g_rand_int_range(random, 130, 5000);
        int64_t minutes_s = fine_s + g_rand_int_range(random, 1200, 9000);
        g_autoptr(GArray) tiers =
            tiers_at(now_s, (int64_t[]){ fine_s, fine_s + 20, minutes_s, DAY_S, 3 * DAY_S });
        int reach_s = g_rand_boolean(random) ? now_s : MIN(now_s, 6000);
        struct plan_goal goal = {
            .from_s = now_s - g_rand_int_range(random, 0, reach_s) - 1,
            .step_s = (int64_t[]){ 0, 0, 1, 7, 30, 90, 600, 7200 }[g_rand_int_range(random, 0, 8)],
            .finest_s = g_rand_boolean(random) ? 1 : 10,
            .preferred_s = g_rand_boolean(random) ? 0 : 60,
        };
        g_auto(Plan) plan = { 0 };

        goal.to_s = g_rand_int_range(random, goal.from_s, now_s) + 1;
        plan_make(&plan, tiers, goal);
        at_s = plan.from_s;
        for (size_t i = 0; i < plan.segments->len; i++) {
            const struct segment *segment = &g_array_index(plan.segments, struct segment, i);

            assert_int_equal(segment->from_s, at_s);
            assert_segment_is_whole(segment, tiers, goal.finest_s);
            assert_int_equal(plan.step_s % segment->step_s, 0);
            at_s = segment->to_s;
        }
        assert_int_equal(at_s, plan.to_s);
        assert_in_range(goal.from_s - plan.from_s, 0, 3599);
        assert_in_range(plan.to_s - goal.to_s, 0, 3599);
        assert_true(plan.step_s >= goal.step_s);
        if (goal.finest_s == 1 && goal.from_s >= now_s - fine_s) {
            assert_true(plan.from_s == goal.from_s && plan.to_s == goal.to_s);
            assert_true(!goal.step_s || plan.step_s == goal.step_s);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_coarse_windows_fill_the_middle),
        cmocka_unit_test(test_preferred_tier_is_used_as_far_back_as_it_is_kept),
        cmocka_unit_test(test_time_that_no_tier_keeps_is_left_out),
        cmocka_unit_test(test_any_plan_covers_its_range_exactly_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
