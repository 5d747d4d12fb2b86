#include "agent_rig.h"

#include <sys/mman.h>
#include <unistd.h>

#include "thread.h"

static void test_recursion_makes_a_path_for_each_level(void **state)
{
    for (int depth = 0; depth < 3; depth++)
        phasor_begin("walk");
    rig_call("walk");
    for (int depth = 0; depth < 3; depth++)
        phasor_end();
    rig_call("walk");

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "walk"), 2);
    assert_int_equal(rig_calls(collector, "walk/walk/walk/walk"), 1);
    assert_int_equal(rig_sum(collector, NULL, rig_tid()).calls, 5);
    assert_int_equal(rig_all_losses(collector), 0);
}

static void test_open_phase_counts_once_and_adds_time_to_each_reading(void **state)
{
    struct rig_collector *collector = rig_start();
    uint64_t before_ns = ticks_nanoseconds();
    phasor_begin("outer");
    phasor_begin("inner");
    uint64_t begun_ns = ticks_nanoseconds();

    for (int reading = 0; reading < 3; reading++) {
        rig_spin(NS_PER_MS);
        uint64_t least_ns = ticks_nanoseconds() - begun_ns;
        rig_read(collector);
        uint64_t most_ns = ticks_nanoseconds() - before_ns;
        struct phase_total inner = rig_sum(collector, "outer/inner", rig_tid());
        struct phase_total outer = rig_sum(collector, "outer", rig_tid());

        assert_int_equal(inner.calls, 1);
        assert_between(inner.wall_ns, least_ns, most_ns);
        assert_int_equal(inner.self_ns, inner.wall_ns);
        assert_between(outer.wall_ns, least_ns, most_ns);
        assert_between(outer.self_ns, 0, begun_ns - before_ns);
    }
}

static void test_reading_holds_only_what_grew(void **state)
{
    rig_call("once");
    phasor_end();
    struct rig_collector *collector = rig_attach();

    rig_read(collector);
    rig_read(collector);
    assert_int_equal(collector->totals->len, 1);
    assert_int_equal(collector->cursors->len, 2);
    assert_int_equal(collector->losses[LOSS_UNMATCHED_ENDS], 1);
}

static void test_end_before_any_begin_is_counted(void **state)
{
    phasor_end();
    rig_call("after");

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(collector->losses[LOSS_UNMATCHED_ENDS], 1);
    assert_int_equal(rig_calls(collector, "after"), 1);
}

static void test_missing_and_foreign_names_stay_readable(void **state)
{
    for (int i = 0; i < 2; i++) {
        rig_call(NULL);
        rig_call("");
    }
    rig_call("caf\xe9");
    rig_call("caf\xe8");

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "(unnamed)"), 4);
    assert_int_equal(rig_calls(collector, "caf\\xe9"), 1);
    assert_int_equal(rig_calls(collector, "caf\\xe8"), 1);
}

/* Makes `usual` the name that is expected at this address, and then puts another there. */
static void call_unexpected(char *buffer, const char *usual, const char *other)
{
    for (int i = 0; i < 3; i++)
        rig_call(memcpy(buffer, usual, strlen(usual) + 1));
    rig_call(memcpy(buffer, other, strlen(other) + 1));
}

static void test_reused_buffer_is_told_apart_by_any_byte_and_by_length(void **state)
{
    struct rig_collector *collector = rig_start();

    for (size_t size_bytes = 1; size_bytes < 36; size_bytes++) {
        g_autofree char *usual = g_strnfill(size_bytes, 'a');
        char buffer[40], other[40];

        for (size_t at = 0; at <= size_bytes; at++) {
            for (int byte = 0; byte <= 'b'; byte += 'b') {
                memset(other, 0, sizeof other);
                memcpy(other, usual, size_bytes);
                other[at] = (char)byte;
                if (other[0] == '\0' || strcmp(other, usual) == 0)
                    continue;
                call_unexpected(buffer, usual, other);
                g_array_set_size(collector->totals, 0);
                rig_read(collector);
                assert_int_equal(rig_calls(collector, other), 1);
            }
        }
    }
}

static void test_name_at_the_end_of_a_page_is_not_read_past(void **state)
{
    size_t page_bytes = getpagesize();
    char *pages =
        mmap(NULL, 2 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *buffer = pages + page_bytes - 2;

    for (int i = 0; i < 3; i++)
        rig_call(memcpy(buffer, "across pages", sizeof "across pages"));
    assert_return_code(mprotect(pages + page_bytes, page_bytes, PROT_NONE), errno);
    buffer[1] = '\0';
    rig_call(buffer);
    munmap(pages, 2 * page_bytes);

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "across pages"), 3);
    assert_int_equal(rig_calls(collector, "a"), 1);
}

static void test_long_names_that_differ_at_the_end_stay_apart(void **state)
{
    g_autofree char *longest_whole = g_strnfill(LAYOUT_NAME_BYTES - 1, 'w');
    g_autoptr(GString) name = g_string_new("x");

    while (name->len < 100000)
        g_string_append(name, "é");
    rig_call(name->str);
    rig_call(name->str);
    g_string_append(name, "!");
    rig_call(name->str);
    rig_call(longest_whole);

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    const struct phase_total *totals = (struct phase_total *)collector->totals->data;
    assert_int_equal(collector->totals->len, 3);
    assert_int_equal(totals[0].calls, 2);
    assert_int_equal(totals[1].calls, 1);
    assert_string_not_equal(totals[0].path->name, totals[1].path->name);
    assert_contains(totals[0].path->name, "é…");
    assert_int_equal(rig_calls(collector, longest_whole), 1);
}

static void test_phases_past_the_depth_limit_are_counted_and_pair_up(void **state)
{
    phasor_begin("outer");
    for (int depth = 1; depth < LAYOUT_DEPTH + 50; depth++)
        phasor_begin("deep");
    for (int depth = 1; depth < LAYOUT_DEPTH + 50; depth++)
        phasor_end();
    rig_call("next");
    phasor_end();

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, NULL), LAYOUT_DEPTH + 1);
    assert_int_equal(rig_calls(collector, "outer/next"), 1);
    assert_int_equal(collector->losses[LOSS_PHASES_TOO_DEEP], 50);
    assert_int_equal(rig_all_losses(collector), 50);
}

static void call_distinct_names(int count, int digits)
{
    char name[LAYOUT_NAME_BYTES];

    for (int i = 0; i < count; i++) {
        g_snprintf(name, sizeof name, "%0*d", digits, i);
        rig_call(name);
    }
}

static void test_names_past_the_limit_are_counted_and_known_ones_go_on(void **state)
{
    phasor_begin("outer");
    rig_call("known");
    call_distinct_names(10000, 1);
    phasor_begin("one too many");
    rig_call("known");
    phasor_end();
    rig_call("known");
    phasor_end();

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "outer/known"), 2);
    assert_int_equal(collector->totals->len, LAYOUT_AREA_NODES - 1);
    assert_int_equal(rig_calls(collector, NULL) + collector->losses[LOSS_PHASES_TOO_MANY], 10005);
    assert_int_equal(rig_all_losses(collector), collector->losses[LOSS_PHASES_TOO_MANY]);
}

static void test_long_names_stop_where_their_space_ends(void **state)
{
    const int fitting = LAYOUT_AREA_NAME_BYTES / LAYOUT_NAME_BYTES;

    call_distinct_names(fitting + 7, LAYOUT_NAME_BYTES - 1);

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(rig_calls(collector, NULL), fitting);
    assert_int_equal(collector->losses[LOSS_PHASES_TOO_MANY], 7);
    assert_int_equal(rig_all_losses(collector), 7);
}

static void test_process_has_a_limit_of_paths_too(void **state)
{
    rig_call("first");
    agent_process.header->node_count = LAYOUT_PROCESS_NODES - 5;
    call_distinct_names(8, 1);

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(collector->losses[LOSS_PHASES_TOO_MANY], 3);
}

/* The latest of each cursor, as the store keeps them. */
static GArray *latest_cursors(const struct rig_collector *collector)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    GArray *latest = g_array_new(false, false, sizeof(struct phase_cursor));

    for (guint i = collector->cursors->len; i-- > 0;) {
        struct phase_cursor *cursor = &g_array_index(collector->cursors, struct phase_cursor, i);

        if (g_hash_table_add(seen, &cursor->entry))
            g_array_append_val(latest, *cursor);
    }
    return latest;
}

static void test_resumed_reader_adds_only_what_was_not_stored(void **state)
{
    uint64_t before_ns = ticks_nanoseconds();
    phasor_end();
    phasor_begin("open");
    uint64_t begun_ns = ticks_nanoseconds();
    struct rig_collector *first = rig_attach();
    for (int i = 0; i < 2; i++) {
        rig_call("step");
        rig_spin(20 * NS_PER_MS);
        rig_read(first);
    }
    rig_call("step");
    rig_call("new");

    struct rig_collector *second = rig_collector_for(first->fd);
    g_autoptr(GArray) cursors = latest_cursors(first);
    struct phase_cursor foreign = g_array_index(cursors, struct phase_cursor, 0);
    foreign.agent++;
    foreign.calls = 1000;
    g_array_append_val(cursors, foreign);
    agent_reader_resume(second->reader, (struct phase_cursor *)cursors->data, cursors->len);
    uint64_t least_ns = ticks_nanoseconds() - begun_ns;
    rig_read(second);

    assert_between(rig_sum(first, "open", rig_tid()).wall_ns +
                       rig_sum(second, "open", rig_tid()).wall_ns,
                   least_ns, ticks_nanoseconds() - before_ns);
    assert_int_equal(rig_calls(second, "open"), 0);
    assert_int_equal(rig_calls(second, "open/step"), 1);
    assert_int_equal(rig_calls(second, "open/new"), 1);
    assert_int_equal(first->losses[LOSS_UNMATCHED_ENDS], 1);
    assert_int_equal(rig_all_losses(second), 0);
}

static void test_readers_stop_at_their_shared_allowance_and_give_it_back(void **state)
{
    struct rig_collector *first = rig_start(), *second = rig_collector_for(first->fd);
    static uint32_t allowance;

    allowance = 5;
    agent_reader_share_allowance(first->reader, &allowance);
    agent_reader_share_allowance(second->reader, &allowance);
    rig_call("one");
    rig_call("two");
    rig_read(first);
    rig_read(second);
    assert_int_equal(rig_calls(first, NULL), 3);
    assert_int_equal(rig_all_losses(first), 0);
    assert_int_equal(rig_calls(second, NULL), 2);
    assert_int_equal(second->losses[LOSS_AGENT_UNREADABLE], 1);

    agent_reader_free(g_steal_pointer(&first->reader));
    rig_read(second);
    assert_int_equal(rig_calls(second, NULL), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_recursion_makes_a_path_for_each_level),
        rig_test(test_open_phase_counts_once_and_adds_time_to_each_reading),
        rig_test(test_reading_holds_only_what_grew),
        rig_test(test_end_before_any_begin_is_counted),
        rig_test(test_missing_and_foreign_names_stay_readable),
        rig_test(test_reused_buffer_is_told_apart_by_any_byte_and_by_length),
        rig_test(test_name_at_the_end_of_a_page_is_not_read_past),
        rig_test(test_long_names_that_differ_at_the_end_stay_apart),
        rig_test(test_phases_past_the_depth_limit_are_counted_and_pair_up),
        rig_test(test_names_past_the_limit_are_counted_and_known_ones_go_on),
        rig_test(test_long_names_stop_where_their_space_ends),
        rig_test(test_process_has_a_limit_of_paths_too),
        rig_test(test_readers_stop_at_their_shared_allowance_and_give_it_back),
        rig_test(test_resumed_reader_adds_only_what_was_not_stored),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
