#include "agent_rig.h"

#include <pthread.h>

/* What the clock, read around each call, says of a path. */
struct expected {
    uint64_t calls, least_ns, most_ns;
};

struct model {
    GHashTable *paths; /* struct expected by path */
    GString *path;
    struct {
        size_t path_bytes;
        uint64_t before_ns, after_ns;
    } open[5];
    size_t depth;
    uint64_t unmatched_ends;
};

static void model_begin(struct model *model, const char *name)
{
    model->open[model->depth].path_bytes = model->path->len;
    g_string_append_printf(model->path, model->depth ? "/%s" : "%s", name);
    model->open[model->depth].before_ns = ticks_nanoseconds();
    phasor_begin(name);
    model->open[model->depth++].after_ns = rig_spin(100);
}

static void model_end(struct model *model)
{
    uint64_t before_ns = rig_spin(100);
    phasor_end();
    uint64_t after_ns = rig_spin(100);

    if (model->depth == 0) {
        model->unmatched_ends++;
        return;
    }
    struct expected *expected = g_hash_table_lookup(model->paths, model->path->str);
    if (!expected) {
        expected = g_new0(struct expected, 1);
        g_hash_table_insert(model->paths, g_strdup(model->path->str), expected);
    }
    model->depth--;
    expected->calls++;
    expected->least_ns += before_ns - model->open[model->depth].after_ns;
    expected->most_ns += after_ns - model->open[model->depth].before_ns;
    g_string_truncate(model->path, model->open[model->depth].path_bytes);
}

static void assert_matches_model(const struct rig_collector *collector, const struct model *model)
{
    GHashTableIter iter;
    void *path, *value;
    uint64_t calls = 0, outermost_ns = 0;

    g_hash_table_iter_init(&iter, model->paths);
    while (g_hash_table_iter_next(&iter, &path, &value)) {
        const struct expected *expected = value;
        struct phase_total total = rig_sum(collector, path, rig_tid());

        assert_int_equal(total.calls, expected->calls);
        assert_between(total.wall_ns, expected->least_ns, expected->most_ns);
        calls += total.calls;
        outermost_ns += strchr(path, '/') ? 0 : total.wall_ns;
    }
    assert_int_equal(rig_calls(collector, NULL), calls);
    assert_near(rig_sum(collector, NULL, rig_tid()).self_ns, outermost_ns, outermost_ns * 0.002);
    assert_int_equal(collector->losses[LOSS_UNMATCHED_ENDS], model->unmatched_ends);
    assert_int_equal(rig_all_losses(collector), model->unmatched_ends);
}

static void test_random_program_matches_the_model_for_two_readers(void **state)
{
    static const char *const names[] = { "a", "ab", "a name of more than sixteen bytes" };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) path = g_string_new(NULL);
    struct model model = { .paths = paths, .path = path };
    char buffer[64];

    model_end(&model);
    struct rig_collector *often = rig_attach(), *once = rig_collector_for(often->fd);
    for (int step = 0; step < 30000 || model.depth > 0; step++) {
        const char *name = names[g_rand_int_range(random, 0, G_N_ELEMENTS(names))];

        g_strlcpy(buffer, name, sizeof buffer);
        if (model.depth < G_N_ELEMENTS(model.open) && g_rand_boolean(random))
            model_begin(&model, g_rand_boolean(random) ? name : buffer);
        else
            model_end(&model);
        if (g_rand_int_range(random, 0, 3000) == 0)
            rig_read(often);
    }
    rig_read(often);
    rig_read(once);
    assert_matches_model(often, &model);
    assert_matches_model(once, &model);
}

struct racer {
    _Atomic bool stop;
    _Atomic uint64_t begun;
};

static void *race(void *data)
{
    struct racer *racer = data;

    while (!racer->stop) {
        racer->begun++;
        phasor_begin("outer");
        rig_call("left");
        rig_call("right");
        phasor_end();
    }
    return NULL;
}

static void test_readings_of_a_running_writer_add_up_to_one_at_the_end(void **state)
{
    struct racer racer = { 0 };
    pthread_t thread;

    struct rig_collector *often = rig_start(), *once = rig_collector_for(often->fd);
    uint64_t start_ns = ticks_nanoseconds(), longest_stall_ns = 0;
    uint64_t seen = 0, seen_ns = start_ns;
    pthread_create(&thread, NULL, race, &racer);
    while (racer.begun < 300000 || often->totals->len < 3000) {
        rig_read(often);
        longest_stall_ns = MAX(longest_stall_ns, ticks_nanoseconds() - seen_ns);
        if (racer.begun > seen + 1) {
            seen_ns = ticks_nanoseconds();
            seen = racer.begun;
        }
    }
    racer.stop = true;
    pthread_join(thread, NULL);
    rig_read(often);
    rig_read(once);

    for (const char *const *path = (const char *[]){ "outer", "outer/left", "outer/right", NULL };
         *path; path++) {
        struct phase_total parts = rig_sum(often, *path, RIG_ANY_THREAD);
        struct phase_total whole = rig_sum(once, *path, RIG_ANY_THREAD);
        /* A writer that is preempted between reading the clock and storing it looks as if it were
         * still in the phase before. Each reading also rounds. */
        uint64_t slack_ns = longest_stall_ns + often->totals->len;

        assert_int_equal(parts.calls, racer.begun);
        assert_between(parts.wall_ns + often->totals->len, whole.wall_ns,
                       whole.wall_ns + 2 * slack_ns);
        assert_between(parts.self_ns + often->totals->len, whole.self_ns,
                       whole.self_ns + 2 * slack_ns);
    }
    assert_int_equal(rig_all_losses(often), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_random_program_matches_the_model_for_two_readers),
        rig_test(test_readings_of_a_running_writer_add_up_to_one_at_the_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
