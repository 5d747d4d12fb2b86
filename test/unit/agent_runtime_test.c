/* Wrapped calls, and spans that end in any order. */
#include "agent_rig.h"

#include "model/each.h"
#include "phasor_runtime.h"

#define SITE(number) ((const void *)(uintptr_t)(number))

static void call(const char *name, uintptr_t site, int32_t peer, int64_t bytes)
{
    assert_true(phasor_call_begin(name, SITE(site), 0, peer, bytes));
    phasor_call_end();
}

static const char *place_now(struct rig_collector *collector)
{
    return rig_place(collector, rig_tid(), rig_spin(20 * NS_PER_US));
}

static void test_site_peer_size_and_origin_each_make_a_total(void **state)
{
    static const struct {
        uintptr_t site;
        int32_t peer, bytes;
        unsigned size_class;
    } calls[] = { { 1, 0, 4, 4 }, { 2, 0, 7, 4 }, { 1, 7, 4, 4 },
                  { 1, 0, 8, 5 }, { 1, 0, 0, 1 }, { 1, -1, PHASOR_NO_MESSAGE, 0 } };
    const size_t count = G_N_ELEMENTS(calls);

    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < count; i++)
            call("MPI_Send", calls[i].site, calls[i].peer, calls[i].bytes);
        rig_call("MPI_Send");
    }
    struct rig_collector *collector = rig_attach();

    rig_read(collector);
    const struct phase_total *totals = (struct phase_total *)collector->totals->data;

    assert_int_equal(collector->totals->len, count + 1);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(totals[i].site, calls[i].site);
        assert_int_equal(totals[i].peer, calls[i].peer);
        assert_int_equal(totals[i].size_class, calls[i].size_class);
        assert_int_equal(totals[i].calls, 3);
        assert_int_equal(totals[i].messages, calls[i].size_class ? 3 : 0);
        assert_int_equal(totals[i].bytes, 3 * MAX(calls[i].bytes, 0));
        assert_ptr_equal(totals[i].path, totals[0].path);
    }
    assert_int_equal(totals[0].path->origin, PHASE_RUNTIME);
    assert_int_equal(totals[count].path->origin, PHASE_USER);
    assert_int_equal(totals[count].calls, 3);
}

static void test_call_hides_the_runtimes_own_and_counts_its_messages(void **state)
{
    struct rig_collector *collector = rig_start();

    for (int round = 0; round < 2; round++) {
        assert_false(phasor_call_is_open());
        assert_true(
            phasor_call_begin("MPI_Startall", SITE(1), 0, PHASOR_NO_PEER, PHASOR_NO_MESSAGE));
        assert_true(phasor_call_is_open());
        assert_false(phasor_call_begin("MPI_Start", SITE(2), 0, 1, 10));
        phasor_span_begin("lock_hold", SITE(3), 5);
        assert_false(phasor_span_end(5));
        phasor_call_message(1, 10);
        phasor_call_message(2, 30);
        phasor_call_end();
    }
    rig_read(collector);
    struct phase_total sum = rig_sum(collector, "MPI_Startall", RIG_ANY_THREAD);

    assert_int_equal(rig_calls(collector, NULL), 1 + 2);
    assert_int_equal(sum.messages, 4);
    assert_int_equal(sum.bytes, 80);
    assert_int_equal(rig_all_losses(collector), 0);
}

static void test_peers_past_the_limit_lose_only_their_number(void **state)
{
    const int peers = LAYOUT_AREA_NODES + 100;
    struct rig_collector *collector = rig_start();
    uint64_t unknown = 0;

    for (int peer = 0; peer < peers; peer++)
        call("put", 1, peer, 8);
    rig_call("still room");
    rig_read(collector);
    EACH (struct phase_total, total, collector->totals)
        unknown += total->peer < 0 ? total->messages : 0;
    assert_int_equal(rig_sum(collector, "put", RIG_ANY_THREAD).bytes, 8 * peers);
    assert_int_equal(rig_calls(collector, "still room"), 1);
    assert_in_range(unknown, peers - LAYOUT_AREA_PEER_NODES, peers - LAYOUT_AREA_PEER_NODES + 2);
    assert_int_equal(collector->losses[LOSS_PEERS], unknown);
}

/* Each letter is open at most once: capitals are the program's phases, and the rest spans. */
static void test_any_order_of_ends_leaves_the_others_open_and_counts_each_once(void **state)
{
    static const char *const names[] = { "A", "B", "a", "b", "c" };
    struct rig_collector *collector = rig_start();
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_autoptr(GString) open = g_string_new(NULL);
    uint64_t begun = 1;

    for (int step = 0; step < 2000; step++) {
        const char *name = names[g_rand_int_range(random, 0, G_N_ELEMENTS(names))];
        const char *at = strchr(open->str, *name);

        if (!at && g_ascii_isupper(*name))
            phasor_begin(name);
        else if (!at)
            phasor_span_begin(name, SITE(1), *name);
        else if (g_ascii_islower(*name))
            assert_true(phasor_span_end(*name));
        else if (!strpbrk(at + 1, "AB"))
            phasor_end();
        else
            continue;
        begun += !at;
        if (at)
            g_string_erase(open, at - open->str - 1, 2);
        else
            g_string_append_printf(open, "/%s", name);
        assert_string_equal(place_now(collector), open->str + !!open->len);
    }
    rig_read(collector);
    assert_int_equal(rig_calls(collector, NULL), begun);
    assert_int_equal(rig_all_losses(collector), 0);
}

static struct phasor_context starter;

static void work_in_team(const char *name)
{
    phasor_context_join(starter, 9);
    phasor_span_resume("omp_task", SITE(1), 10);
    rig_call(name);
    phasor_span_end(10);
    phasor_context_leave(9);
    rig_call(name);
}

static void test_worker_joins_the_phases_that_the_program_named(void **state)
{
    struct rig_collector *collector = rig_start();

    phasor_begin("step");
    phasor_span_begin("lock_hold", SITE(1), 1);
    phasor_span_begin_named("kernel", 2);
    starter = phasor_context_get();
    rig_run_thread(work_in_team, "work");
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "step/kernel/omp_task/work"), 1);
    assert_int_equal(rig_calls(collector, "work"), 1);
    assert_int_equal(rig_calls(collector, NULL), 1 + 3 + 2);
}

static void test_dismissal_stops_a_sleeping_workers_spans(void **state)
{
    struct rig_collector *collector = rig_start();
    uint64_t before_ns = ticks_nanoseconds();

    phasor_span_begin("region", NULL, 8);
    struct phasor_worker *worker = phasor_team_enlist(8);

    phasor_begin("own");
    phasor_span_begin("barrier", NULL, 9);
    uint64_t waiting_ns = rig_spin(100 * NS_PER_US);

    phasor_team_dismiss(&worker, 1, 16);
    assert_false(phasor_team_is_dismissed());
    phasor_team_dismiss(&worker, 1, 8);
    uint64_t most_ns = ticks_nanoseconds() - before_ns, idle_ns = rig_spin(1000 * NS_PER_US);

    for (int has_left = 0; has_left < 2; has_left++) {
        assert_int_equal(phasor_team_is_dismissed(), !has_left);
        rig_read(collector);
        assert_between(rig_wall_ns(collector, "region/own/barrier"), 200 * NS_PER_US, most_ns);
        assert_between(rig_wall_ns(collector, "region"), 200 * NS_PER_US, most_ns);
        assert_string_equal(rig_place(collector, rig_tid(), waiting_ns), "region/own/barrier");
        assert_string_equal(rig_place(collector, rig_tid(), idle_ns), has_left ? "own" : "");
        phasor_team_leave();
    }
    phasor_end();
}

static void test_notice_reaches_the_collector(void **state)
{
    phasor_notify(PHASOR_UNWRAPPED_SHMEM);
    struct rig_collector *collector = rig_attach();

    rig_read(collector);
    assert_int_equal(collector->losses[LOSS_UNWRAPPED_SHMEM], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_site_peer_size_and_origin_each_make_a_total),
        rig_test(test_call_hides_the_runtimes_own_and_counts_its_messages),
        rig_test(test_peers_past_the_limit_lose_only_their_number),
        rig_test(test_any_order_of_ends_leaves_the_others_open_and_counts_each_once),
        rig_test(test_worker_joins_the_phases_that_the_program_named),
        rig_test(test_dismissal_stops_a_sleeping_workers_spans),
        rig_test(test_notice_reaches_the_collector),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
