#include "unit.h"

#include "attribute/attribute.h"
#include "model/each.h"
#include "model/units.h"

#define PERIOD_NS (10 * NS_PER_MS)
#define CPUS 4

struct bench {
    struct attribution *attribution;
    struct batch batch;
    struct subject subjects[3];
    struct window *closed;
    int64_t time_s;
};

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);

    bench->attribution = attribution_new();
    batch_init(&bench->batch);
    bench->batch.period_ns = PERIOD_NS;
    bench->batch.cpus = CPUS;
    bench->batch.samples_kernel = true;
    for (int i = 0; i < 3; i++)
        bench->subjects[i] = (struct subject){ .process = i + 1, .alive_ns = NS_PER_S };
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct bench *bench = *state;

    g_clear_pointer(&bench->closed, window_free);
    batch_clear(&bench->batch);
    attribution_free(bench->attribution);
    return 0;
}

static void add_samples(struct bench *bench, struct subject *subject, int count, bool is_unplaced)
{
    struct sample sample = { subject, .weight = PERIOD_NS, .tid = 7, .is_unplaced = is_unplaced };

    for (int i = 0; i < count; i++)
        g_array_append_val(bench->batch.samples, sample);
    subject->sampled_ns += count * PERIOD_NS;
}

static void add_self_time(struct bench *bench, struct phase_path *path, uint64_t self_ns)
{
    struct phase_row row = { 1, { phase_path_ref(path), .tid = 7, .self_ns = self_ns } };

    g_array_append_val(bench->batch.window->phases, row);
}

static struct window *close_window(struct bench *bench)
{
    g_clear_pointer(&bench->closed, window_free);
    for (int i = 0; i < 3; i++)
        g_ptr_array_add(bench->batch.subjects, &bench->subjects[i]);
    bench->batch.window->time_s = bench->time_s++;
    bench->batch.window->span_ns = NS_PER_S;
    bench->closed = attribution_close(bench->attribution, &bench->batch);
    attribution_sum(bench->closed);
    batch_reset(&bench->batch);
    return bench->closed;
}

static struct usage_row sum_of(const struct window *window, const struct phase_path *only)
{
    struct usage_row sum = { 0 };

    EACH (struct usage_row, row, window->usage) {
        if (!only || row->series.path == only)
            usage_row_add(&sum, row);
    }
    return sum;
}

static void test_cpu_time_adds_up_to_the_kernels_over_windows(void **state)
{
    struct bench *bench = *state;
    struct subject *subject = bench->subjects;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int64_t charged_ns = 0, stored_ns = 0;

    for (int i = 0; i <= 300; i++) {
        int count = i == 300 ? 100 : g_rand_int_range(random, 0, 3) * (i % 40);
        int64_t error_ns = g_rand_int_range(random, -2 * PERIOD_NS, 8 * PERIOD_NS);

        add_samples(bench, subject, count, false);
        subject->correction_ns += error_ns;
        subject->is_ended = i == 300;
        charged_ns += count * PERIOD_NS + error_ns;
        close_window(bench);
        EACH (struct usage_row, row, bench->closed->usage) {
            assert_true(row->amount >= 0);
            stored_ns += row->amount;
        }
    }
    /* Each sample is rounded to a nanosecond. */
    assert_near(stored_ns, charged_ns, 10 * NS_PER_US);
}

static void test_brief_processes_count_as_their_pool(void **state)
{
    struct bench *bench = *state;
    struct subject *subjects = bench->subjects;

    subjects[0].pool = subjects[1].pool = &subjects[2];
    add_samples(bench, &subjects[0], 1, true);
    subjects[0].correction_ns = -8 * NS_PER_MS;
    subjects[1].correction_ns = 3 * NS_PER_MS;
    struct window *window = close_window(bench);
    const struct usage_row *row = (void *)window->usage->data;

    assert_int_equal(window->usage->len, 1);
    assert_int_equal(row->series.process, 3);
    assert_int_equal(row->series.tid, 0);
    assert_int_equal(row->amount, 5 * NS_PER_MS);
    assert_int_equal(g_array_index(window->losses, struct loss_row, 0).process, 3);
}

static void test_unplaced_ancestors_are_dealt_by_their_own_totals(void **state)
{
    struct bench *bench = *state;
    struct phase_path *solve = phase_path_new(NULL, "solve", PHASE_USER);
    int in_solve = 0;

    add_self_time(bench, solve, NS_PER_S / 4);
    add_samples(bench, bench->subjects, 100, false);
    EACH (struct sample, sample, bench->batch.samples) {
        struct ancestor starter = { .tid = sample->tid++, .is_unplaced = true, .is_last = true };

        sample->ancestors = g_array_append_val(bench->batch.window->ancestors, starter)->len;
    }
    struct window *window = close_window(bench);

    EACH (struct ancestor, ancestor, window->ancestors)
        in_solve += ancestor->path == solve;
    assert_near(in_solve, 25, 2);
    assert_int_equal(sum_of(window, solve).samples, 0);
    phase_path_unref(solve);
}

static void test_kernel_time_is_not_spread_over_user_samples(void **state)
{
    struct bench *bench = *state;

    bench->batch.samples_kernel = false;
    add_samples(bench, bench->subjects, 50, false);
    bench->subjects[0].correction_ns = 10 * PERIOD_NS;
    assert_int_equal(close_window(bench)->usage->len, 2);
    EACH (struct usage_row, row, bench->closed->usage)
        assert_int_equal(row->amount, (row->samples ? 50 : 10) * PERIOD_NS);
}

static void check_fallback(struct bench *bench, int windows, int samples)
{
    struct phase_path *a = phase_path_new(NULL, "a", PHASE_USER);
    struct phase_path *b = phase_path_new(NULL, "b", PHASE_USER);
    int64_t in_a = 0, in_b = 0, lost = 0;

    for (int i = 0; i < windows; i++) {
        add_self_time(bench, a, 200 * NS_PER_MS);
        add_self_time(bench, b, 500 * NS_PER_MS);
        add_samples(bench, bench->subjects, samples, true);
        add_samples(bench, bench->subjects, 1, false);
        close_window(bench);
        EACH (struct loss_row, row, bench->closed->losses)
            lost += row->process == 1 && row->kind == LOSS_FALLBACK_SAMPLES ? row->count : 0;
        in_a += sum_of(bench->closed, a).samples;
        in_b += sum_of(bench->closed, b).samples;
    }
    assert_near(in_a, 0.2 * windows * samples, 5);
    assert_near(in_b, 0.5 * windows * samples, 5);
    assert_int_equal(lost, windows * samples);
    phase_path_unref(a);
    phase_path_unref(b);
}

static void test_unplaced_samples_follow_self_time_and_count_as_a_loss(void **state)
{
    check_fallback(*state, 1, 200);
}

static void test_one_unplaced_sample_a_window_follows_self_time_too(void **state)
{
    check_fallback(*state, 200, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_cpu_time_adds_up_to_the_kernels_over_windows),
        TEST(test_brief_processes_count_as_their_pool),
        TEST(test_kernel_time_is_not_spread_over_user_samples),
        TEST(test_unplaced_samples_follow_self_time_and_count_as_a_loss),
        TEST(test_one_unplaced_sample_a_window_follows_self_time_too),
        TEST(test_unplaced_ancestors_are_dealt_by_their_own_totals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
