/* Stacks come out of a store as they went in. */
#include "unit.h"

#include "model/each.h"
#include "model/units.h"
#include "store/file.h"
#include "store/packing.h"
#include "store/tree.h"
#include "store_rig.h"

#define HOUR_S INT64_C(3600)
#define PERIOD_NS 1000000

static const struct location start = { 1, "", "start", 16, 20 },
                             outer = { 2, "", "outer", 32, 40, "a.c", 7 },
                             inner = { 3, "", "inner", -1, 40, "a.h", 3, .inlined_in = &outer };

static struct mapping *mapping_of(const char *path)
{
    return mapping_new(
        &(struct mapping_facts){ .start = 0x7000, .offset_bytes = 0x100, .path = path }, 0);
}

static struct stack *located_stack(const struct frame *frames, unsigned depth, bool is_complete)
{
    struct stack *stack = stack_new(frames, depth, is_complete);

    stack->is_located = true;
    return stack;
}

/* Of the process and the user with that number. */
static struct code_row *add_samples(struct window *window, int process, int samples,
                                    struct frame leaf, struct stack *callers)
{
    struct code_row row = { { { process }, .samples = samples, (int64_t)samples * PERIOD_NS },
                            window->time_s / 10 * 10,
                            leaf,
                            stack_ref(callers) };

    mapping_ref(leaf.mapping);
    g_array_append_val(window->processes, ((struct process_row){ process, .uid = process }));
    g_array_append_val(window->usage, row.usage);
    g_array_append_val(window->code, row);
    return &g_array_index(window->code, struct code_row, window->code->len - 1);
}

static GArray *read_tree(sqlite3 *db, int64_t time_s)
{
    GArray *tree = g_array_new(FALSE, TRUE, sizeof(struct tree_frame));
    g_autoptr(sqlite3_stmt) piece = sql_prepare(
        db, "SELECT first_frame, packed FROM stack_tree WHERE hour_s = ? ORDER BY 1", NULL);

    g_array_set_size(tree, TREE_FIRST_FRAME);
    sqlite3_bind_int64(piece, 1, round_down(time_s, TREE_SPAN_S));
    while (sqlite3_step(piece) == SQLITE_ROW)
        assert_true(packing_read_tree(tree, sqlite3_column_int64(piece, 0),
                                      sqlite3_column_blob(piece, 1),
                                      sqlite3_column_bytes(piece, 1)));
    return tree;
}

/* Innermost first, as "MODULE:FUNCTION+OFFSET@FILE:LINE", with a star if it is inlined. */
static char *describe(sqlite3 *db, const GArray *tree, uint32_t frame)
{
    GString *text = g_string_new(NULL);
    g_autoptr(sqlite3_stmt) name = sql_prepare(
        db,
        "SELECT m.name || ':' || coalesce(f.name, '?') || "
        "coalesce('+' || nullif(l.offset_bytes, -1), '') || CASE source_file WHEN 0 THEN '' ELSE "
        "'@' || (SELECT path FROM source_file WHERE id = source_file) || ':' || line END || "
        "substr('*', 1, inlined) FROM location l JOIN function f ON f.id = function "
        "JOIN module m ON m.id = module WHERE l.id = ?1 UNION ALL SELECT '?' WHERE NOT ?1",
        NULL);

    for (const struct tree_frame *at; frame >= TREE_FIRST_FRAME; frame = at->caller) {
        assert_true(frame < tree->len);
        at = &g_array_index(tree, struct tree_frame, frame);
        sqlite3_reset(name);
        sqlite3_bind_int64(name, 1, at->location);
        assert_int_equal(sqlite3_step(name), SQLITE_ROW);
        g_string_append_printf(text, "%s ", sqlite3_column_text(name, 0));
    }
    return g_string_free(g_string_append(text, frame == TREE_CUT ? "cut" : "complete"), FALSE);
}

static GHashTable *counts_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static size_t count_of(GHashTable *counts, const char *stack)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(counts, stack));
}

static void add_count(GHashTable *counts, char *stack, size_t samples)
{
    g_hash_table_insert(counts, stack, GSIZE_TO_POINTER(count_of(counts, stack) + samples));
}

/* The samples of each stack in the rows that meet the condition, each from its coarsest tier. */
static GHashTable *stored_counts(const struct store_rig *rig, const char *condition)
{
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    g_autofree char *sql = g_strconcat("SELECT time_s, samples, amount, packed FROM stack_usage "
                                       "JOIN open_tier USING (step_s) "
                                       "WHERE time_s >= coalesce(from_s, 0) AND ",
                                       condition, NULL);
    g_autoptr(sqlite3_stmt) row = sql_prepare(db, sql, NULL);
    GHashTable *counts = counts_new();

    while (sqlite3_step(row) == SQLITE_ROW) {
        g_autoptr(GArray) tree = read_tree(db, sqlite3_column_int64(row, 0));
        g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct stack_share));
        int64_t samples = sqlite3_column_int64(row, 1);

        assert_true(packing_read_shares(shares, sqlite3_column_int64(row, 2), 0,
                                        sqlite3_column_blob(row, 3), sqlite3_column_bytes(row, 3)));
        EACH (struct stack_share, share, shares) {
            add_count(counts, describe(db, tree, share->frame), share->samples);
            assert_int_equal(share->amount, share->samples * PERIOD_NS);
            samples -= share->samples;
        }
        assert_int_equal(samples, 0);
    }
    return counts;
}

static void assert_stored(const struct store_rig *rig, GHashTable *expected)
{
    g_autoptr(GHashTable) counts = stored_counts(rig, "1");
    GHashTableIter each;
    void *stack, *samples;

    g_hash_table_iter_init(&each, counts);
    while (g_hash_table_iter_next(&each, &stack, &samples)) {
        if (GPOINTER_TO_SIZE(samples) != count_of(expected, stack))
            fail_msg("%zu samples in %s", GPOINTER_TO_SIZE(samples), (char *)stack);
    }
    assert_int_equal(g_hash_table_size(counts), g_hash_table_size(expected));
}

static void test_inlined_and_unknown_frames_are_stored_without_addresses(void **state)
{
    struct store_rig *rig = *state;
    struct mapping *file = mapping_of("/m"), *kernel = mapping_of(MAPPING_KERNEL);
    struct mapping *anonymous = mapping_of(""), *zero = mapping_of("/dev/zero");
    const struct frame frames[] = {
        { kernel, 0x7001, &start }, { kernel, 0x7002 }, { anonymous, 0x7003 }, { NULL, 0x7004 },
        { zero, 0x7007 },           { file, 0x7005 },   { file, 0, &inner },   { file, 0, &start },
    };
    struct stack *odd = located_stack(frames, G_N_ELEMENTS(frames), true);
    struct stack *first = located_stack(frames, 0, true);
    struct window *window = store_rig_empty_window(0);
    g_autoptr(GHashTable) expected = counts_new();

    add_samples(window, 1, 1, (struct frame){ file, 0x7006 }, odd);
    add_count(
        expected,
        g_strdup("m:? [kernel]:start [kernel]:? [anonymous]:? ? zero:? m:?+261 m:inner+40@a.h:3* "
                 "m:outer+40@a.c:7 m:start+20 complete"),
        1);
    add_samples(window, 1, 2, frames[6], NULL);
    add_count(expected, g_strdup("m:inner+40@a.h:3* m:outer+40@a.c:7 cut"), 2);
    add_samples(window, 1, 3, frames[7], first);
    add_count(expected, g_strdup("m:start+20 complete"), 3);
    add_samples(window, 1, 4, frames[3], NULL);
    add_count(expected, g_strdup("? cut"), 4);
    store_rig_start(rig);
    store_rig_write(rig, window);
    assert_stored(rig, expected);
    assert_near(store_rig_ask(rig, 1, "usage function=inner", "samples"), 2, 0);
    stack_unref(odd);
    stack_unref(first);
    mapping_unref(file);
    mapping_unref(kernel);
    mapping_unref(anonymous);
    mapping_unref(zero);
}

static void test_stack_gets_its_names_once_its_file_has_loaded(void **state)
{
    struct store_rig *rig = *state;
    struct frame frame = { mapping_of("/m"), 0x7000 };
    struct stack *stack = stack_new(&frame, 1, true);
    g_autoptr(GHashTable) expected = counts_new();

    store_rig_start(rig);
    for (int i = 0; i < 2; i++) {
        struct window *window = store_rig_empty_window(i);

        add_samples(window, 1, 1, (struct frame){ 0 }, stack);
        store_rig_write(rig, window);
        stack->frames[0].location = &start;
        stack->is_located = true;
    }
    add_count(expected, g_strdup("? m:?+256 complete"), 1);
    add_count(expected, g_strdup("? m:start+20 complete"), 1);
    assert_stored(rig, expected);
    stack_unref(stack);
    mapping_unref(frame.mapping);
}

/* Calls at random offsets of a file that cannot be read. */
static struct stack *random_stack(GRand *random, struct mapping *mapping, GString *text)
{
    struct frame frames[40];
    unsigned depth = g_rand_int_range(random, 0, G_N_ELEMENTS(frames));
    bool is_complete = g_rand_boolean(random);

    for (unsigned i = 0; i < depth; i++) {
        frames[i] = (struct frame){ mapping, 0x7000 + g_rand_int_range(random, 0, depth - i) };
        g_string_append_printf(text, "%s:?+%d ", mapping->path + 1,
                               (int)frame_offset_bytes(&frames[i]));
    }
    g_string_append(text, is_complete ? "complete" : "cut");
    return located_stack(frames, depth, is_complete);
}

static void test_stacks_survive_roll_ups_restarts_failures_and_a_clock_set_back(void **state)
{
    static const int steps_s[] = { 1, 1, 1, 0, 9, 9, 50, 500, 3000, -40, -2000 };
    struct store_rig *rig = *state;
    struct mapping *mapping = mapping_of("/m");
    struct stack *stacks[30];
    GString *texts[G_N_ELEMENTS(stacks)];
    g_autoptr(GHashTable) expected = counts_new();
    int64_t seconds = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++)
        stacks[i] = random_stack(rig->random, mapping, texts[i] = g_string_new(NULL));
    store_rig_start(rig);
    g_autoptr(sqlite3) db = store_open_to_write(rig->path, NULL);

    for (int i = 1; i <= 120; i++) {
        seconds += steps_s[g_rand_int_range(rig->random, 0, G_N_ELEMENTS(steps_s))];
        struct window *window = store_rig_empty_window(seconds);

        for (int row = 0; row < 6; row++) {
            int which = g_rand_int_range(rig->random, 0, G_N_ELEMENTS(stacks));
            struct code_row *added = add_samples(
                window, 1 + row % 2, i, (struct frame){ mapping, 0, &start }, stacks[which]);

            /* Late, and so perhaps from the hour before. */
            added->time_s -= row == 3 ? 600 : 0;
            added->usage.cpu = row % 3;
            add_count(expected, g_strconcat("m:start+20 ", texts[which]->str, NULL), i);
        }
        if (i % 13 == 0)
            store_rig_start(rig);
        if (i % 7 == 0) {
            /* Losses are written after stacks. */
            window_add_loss(window, 0, LOSS_SAMPLES, 1);
            assert_true(sql_exec(db,
                                 "CREATE TRIGGER fail BEFORE INSERT ON loss "
                                 "BEGIN SELECT raise(ABORT, 'failed'); END",
                                 NULL));
            assert_false(writer_write(rig->writer, &window, 1, NULL));
            assert_true(sql_exec(db, "DROP TRIGGER fail", NULL));
        }
        store_rig_write(rig, window);
        if (i % 30 == 0)
            assert_stored(rig, expected);
    }
    assert_true(seconds > 3 * HOUR_S);
    for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++) {
        stack_unref(stacks[i]);
        g_string_free(texts[i], TRUE);
    }
    mapping_unref(mapping);
}

/* Each hour has a module, a function and a source file that only a caller refers to. */
static void test_callers_names_last_exactly_as_long_as_their_hour(void **state)
{
    struct store_rig *rig = *state;
    const int hours = 40;

    rig->setup.retention.max_bytes = 1 << 19;
    store_rig_start(rig);
    for (int hour = 0; hour < hours; hour++) {
        struct window *window = store_rig_empty_window(hour * HOUR_S);
        g_autofree char *path = g_strdup_printf("/%02d%03000d", hour, 0);
        struct location call = { 10 + hour, "", path + 1, 0, -1, path + 1, 1 };
        struct frame frame = { mapping_of(path), 0, &call };
        struct stack *stack = located_stack(&frame, 1, true);

        add_samples(window, 1, 1 + hour, (struct frame){ 0 }, stack);
        store_rig_write(rig, window);
        stack_unref(stack);
        mapping_unref(frame.mapping);
    }
    int first = (store_rig_integer(rig, "SELECT min(time_s) FROM observed") - T0) / HOUR_S;
    g_autoptr(GHashTable) expected = counts_new();

    assert_in_range(first, hours / 2, hours - 2);
    for (int hour = first; hour < hours; hour++) {
        g_autofree char *name = g_strdup_printf("%02d%03000d", hour, 0);

        add_count(expected, g_strdup_printf("? %s:%s@%s:1 complete", name, name, name), 1 + hour);
    }
    assert_stored(rig, expected);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM module"), hours - first);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM source_file"), hours - first);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM stack_tree"), hours - first);
}

/* Each stack is new from its second frame on, and so adds nearly STACK_FRAMES_MAX. */
static void flood(struct window *window, struct mapping *mapping, int stacks)
{
    static struct frame frames[STACK_FRAMES_MAX];

    for (int i = 0; i < stacks; i++) {
        for (int level = 0; level < STACK_FRAMES_MAX; level++)
            frames[level] =
                (struct frame){ level + 1 < STACK_FRAMES_MAX ? NULL : mapping, 0x7000 + i };
        struct stack *stack = located_stack(frames, STACK_FRAMES_MAX, true);

        add_samples(window, 1, 1, (struct frame){ 0 }, stack);
        stack_unref(stack);
    }
}

static void test_crowded_tree_leaves_each_user_a_small_quota(void **state)
{
    struct store_rig *rig = *state;
    struct mapping *mapping = mapping_of("/m");
    g_autofree char *crowd = g_strdup_printf("INSERT INTO stack_tree VALUES (%d, 1, %d, x'00')",
                                             (int)round_down(T0, TREE_SPAN_S), TREE_CROWDED_FRAMES);
    sqlite3 *db;

    store_rig_start(rig);
    assert_int_equal(sqlite3_open(rig->path, &db), SQLITE_OK);
    assert_true(sql_exec(db, crowd, NULL));
    sqlite3_close(db);
    struct window *window = store_rig_empty_window(0);

    flood(window, mapping, TREE_CROWDED_QUOTA_FRAMES / STACK_FRAMES_MAX + 10);
    store_rig_write(rig, window);
    assert_in_range(store_rig_integer(rig, "SELECT sum(count) FROM loss WHERE step_s = 1"), 10, 12);
    mapping_unref(mapping);
}

static void test_user_past_the_quota_loses_callers_then_lines_and_harms_nobody(void **state)
{
    const int stacks = TREE_QUOTA_FRAMES / STACK_FRAMES_MAX + 10, lines = TREE_QUOTA_FRAMES / 32;
    struct store_rig *rig = *state;
    struct frame frame = { mapping_of("/m"), 0, &outer };
    struct stack *stack = located_stack(&frame, 1, true);
    g_autofree struct location *locations = g_new(struct location, lines);

    store_rig_start(rig);
    struct window *window = store_rig_empty_window(0);

    flood(window, frame.mapping, stacks);
    store_rig_write(rig, window);
    assert_in_range(store_rig_ask(rig, 1, "usage", "over_quota"), 10, 20);
    window = store_rig_empty_window(10);
    add_samples(window, 1, 1, frame, stack);
    store_rig_write(rig, window);
    window = store_rig_empty_window(20);
    for (int i = 0; i < lines; i++) {
        locations[i] = (struct location){ 10 + i, "", "outer", 32, i };
        add_samples(window, 1, 1, (struct frame){ frame.mapping, 0, &locations[i] }, NULL);
    }
    g_array_set_size(window->processes, 0);
    store_rig_write(rig, window);
    assert_true(store_rig_integer(rig, "SELECT count(*) FROM location") < lines);
    for (int i = 0; i < 2; i++) {
        window = store_rig_empty_window(i ? HOUR_S : 30);
        add_samples(window, 1, 2 + 2 * i, frame, stack);
        add_samples(window, 2, 8, frame, stack);
        store_rig_write(rig, window);
        g_autoptr(GHashTable) counts = stored_counts(rig, i ? "step_s = 10" : "samples < 9");

        assert_int_equal(count_of(counts, "m:outer+40@a.c:7 cut"), i ? 0 : 1);
        assert_int_equal(count_of(counts, "m:outer cut"), i ? 0 : 2);
        assert_int_equal(count_of(counts, "m:outer+40@a.c:7 m:outer+40@a.c:7 complete"), 8 + 4 * i);
    }
    assert_near(store_rig_ask(rig, 1, "usage function=outer", "samples"), lines + 7, 0);
    assert_near(store_rig_ask(rig, 2, "usage", "over_quota"), 0, 0);
    stack_unref(stack);
    mapping_unref(frame.mapping);
}

static void test_damage_stays_visible_and_does_not_stop_the_writer(void **state)
{
    struct store_rig *rig = *state;

    store_rig_start(rig);
    store_rig_write(rig, store_rig_window(rig, 0, 5));
    g_autoptr(sqlite3) db = store_open_to_write(rig->path, NULL);

    assert_true(sql_exec(db,
                         "UPDATE stack_usage SET packed = x'0000' WHERE samples;"
                         "UPDATE stack_tree SET packed = x'00'",
                         NULL));
    store_rig_start(rig);
    store_rig_write(rig, store_rig_window(rig, 1, 5));
    store_rig_write(rig, store_rig_window(rig, HOUR_S, 5));
    assert_true(store_rig_integer(rig, "SELECT count(*) FROM stack_usage WHERE step_s = 3600 AND "
                                       "packed = x'00'") > 0);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM stack_tree WHERE packed = x'00'"),
                     1);
    assert_near(store_rig_ask(rig, STORE_RIG_UID, "usage by=function", "samples"), rig->samples, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_inlined_and_unknown_frames_are_stored_without_addresses),
        STORE_RIG_TEST(test_stack_gets_its_names_once_its_file_has_loaded),
        STORE_RIG_TEST(test_stacks_survive_roll_ups_restarts_failures_and_a_clock_set_back),
        STORE_RIG_TEST(test_callers_names_last_exactly_as_long_as_their_hour),
        STORE_RIG_TEST(test_crowded_tree_leaves_each_user_a_small_quota),
        STORE_RIG_TEST(test_user_past_the_quota_loses_callers_then_lines_and_harms_nobody),
        STORE_RIG_TEST(test_damage_stays_visible_and_does_not_stop_the_writer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
