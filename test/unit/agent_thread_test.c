#include "agent_rig.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

static void linger(const char *name)
{
    PHASOR_SCOPE(name);
    g_usleep(30000);
}

struct first_use {
    pthread_barrier_t barrier;
    _Atomic uint32_t tids[8], count;
};

static void *race_to_first_use(void *data)
{
    struct first_use *race = data;

    race->tids[race->count++] = rig_tid();
    pthread_barrier_wait(&race->barrier);
    for (int i = 0; i < 1000; i++)
        rig_call("work");
    pthread_barrier_wait(&race->barrier);
    return NULL;
}

static void test_threads_that_start_together_share_one_memory(void **state)
{
    struct first_use race = { 0 };
    pthread_t threads[G_N_ELEMENTS(race.tids)];

    pthread_barrier_init(&race.barrier, NULL, G_N_ELEMENTS(threads));
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_create(&threads[i], NULL, race_to_first_use, &race);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_join(threads[i], NULL);

    struct rig_collector *collector = rig_attach();
    assert_int_equal(rig_receive(), -1);
    rig_read(collector);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_int_equal(rig_sum(collector, "work", race.tids[i]).calls, 1000);
}

static void test_thread_that_lived_a_while_keeps_its_tid_among_brief_ones(void **state)
{
    struct rig_collector *collector = rig_start();
    uint32_t tids[3];

    for (size_t i = 0; i < G_N_ELEMENTS(tids); i++) {
        for (int brief = 0; brief < 100; brief++)
            rig_run_thread(rig_call, "work");
        tids[i] = rig_run_thread(linger, "work");
    }
    for (int brief = 0; brief < 100; brief++)
        rig_run_thread(rig_call, "work");
    rig_read(collector);

    assert_int_equal(rig_calls(collector, "work"), 403);
    assert_true(rig_sum(collector, "work", 0).calls > 0);
    for (size_t i = 0; i < G_N_ELEMENTS(tids); i++) {
        struct phase_total total = rig_sum(collector, "work", tids[i]);

        assert_int_equal(total.calls, 1);
        assert_true(total.self_ns > 29 * NS_PER_MS);
    }
}

static void test_each_thread_keeps_its_tid_if_readings_come_between(void **state)
{
    struct rig_collector *collector = rig_start();

    for (int i = 0; i < 60; i++) {
        uint32_t tid = rig_run_thread(rig_call, "work");

        rig_read(collector);
        assert_int_equal(rig_sum(collector, "work", tid).calls, 1);
    }
}

static void exit_inside(const char *unused)
{
    phasor_begin("outer");
    phasor_begin("inner");
    pthread_exit(NULL);
}

static void test_thread_that_exits_inside_phases_ends_them(void **state)
{
    struct rig_collector *collector = rig_start();
    uint64_t before_ns = ticks_nanoseconds();

    rig_run_thread(exit_inside, NULL);
    uint64_t lived_ns = ticks_nanoseconds() - before_ns;
    rig_spin(lived_ns);
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "outer/inner"), 1);
    assert_between(rig_wall_ns(collector, "outer"), 1, lived_ns);
}

static pthread_key_t key;

static void set_key_after_call(const char *unused)
{
    rig_call("body");
    pthread_setspecific(key, GINT_TO_POINTER(2));
}

static void end_in_destructor(void *value)
{
    phasor_end();
}

static void set_key_inside_phase(const char *unused)
{
    phasor_begin("whole life");
    pthread_setspecific(key, &key);
}

/* ASan takes the last round of destructors to forget the thread, after which no code may run. */
static void call_in_first_rounds(void *value)
{
    rig_call("destructor");
    if (GPOINTER_TO_INT(value) > 1)
        pthread_setspecific(key, GINT_TO_POINTER(GPOINTER_TO_INT(value) - 1));
}

static void test_destructors_may_begin_and_end_phases(void **state)
{
    struct rig_collector *collector = rig_start();

    pthread_key_create(&key, call_in_first_rounds);
    uint32_t tid = rig_run_thread(set_key_after_call, NULL);
    pthread_key_delete(key);
    pthread_key_create(&key, end_in_destructor);
    rig_run_thread(set_key_inside_phase, NULL);
    pthread_key_delete(key);

    rig_read(collector);
    assert_int_equal(rig_sum(collector, "destructor", tid).calls, 2);
    assert_int_equal(rig_calls(collector, "whole life"), 1);
    assert_int_equal(rig_all_losses(collector), 0);
    assert_int_equal(agent_process.header->area_count, 3);
}

static void *begin_with_cancellation_pending(void *reached)
{
    pthread_cancel(pthread_self());
    errno = EDOM;
    rig_call("first");
    *(bool *)reached = errno == EDOM;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return NULL;
}

static void test_first_use_keeps_errno_and_is_no_cancellation_point(void **state)
{
    bool reached = false;
    pthread_t thread;

    g_setenv("PHASOR_RUN_DIR", "/nonexistent", true);
    pthread_create(&thread, NULL, begin_with_cancellation_pending, &reached);
    pthread_join(thread, NULL);
    assert_true(reached);
}

static _Atomic int signals;

static void on_signal(int number)
{
    rig_call("handler");
    signals++;
}

static void test_phases_in_signal_handlers_are_timed_or_counted_as_lost(void **state)
{
    struct rig_collector *collector = rig_start();
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    uint64_t calls = 0;

    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } }, NULL);
    for (; signals < 1000; calls++)
        rig_call("work");
    setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
    rig_read(collector);

    uint64_t timed = rig_calls(collector, "handler") + rig_calls(collector, "work/handler");
    assert_int_equal(rig_calls(collector, "work"), calls);
    assert_true(timed > 0 && collector->losses[LOSS_PHASES_TOO_DEEP] > 0);
    assert_int_equal(timed + collector->losses[LOSS_PHASES_TOO_DEEP], signals);
    assert_int_equal(timed + rig_all_losses(collector), signals);
}

static void test_threads_past_the_limit_are_counted_until_an_area_is_free(void **state)
{
    struct rig_collector *collector = rig_start();

    agent_process.header->area_limit = 1;
    rig_run_thread(exit_inside, NULL);
    agent_process.header->area_limit = 2;
    for (int i = 0; i < 3; i++)
        rig_run_thread(rig_call, "fits");
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "fits"), 3);
    assert_int_equal(collector->losses[LOSS_PHASES_NO_THREAD], 2);
    assert_int_equal(rig_all_losses(collector), 2);
}

static void test_calls_lost_for_want_of_a_descriptor_are_counted_later(void **state)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
    for (int i = 0; i < 10; i++)
        rig_call("work");
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int i = 0; i < 90; i++)
        rig_call("work");

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_in_range(collector->losses[LOSS_PHASES_NO_THREAD], 10, 20);
    assert_int_equal(rig_calls(collector, "work") + rig_all_losses(collector), 100);
}

#define PATHS_EACH 4096

static void call_many(const char *unused)
{
    for (int i = 0; i < PATHS_EACH; i++) {
        char name[16];

        g_snprintf(name, sizeof name, "%d", i);
        rig_call(name);
    }
}

static void test_threads_with_very_many_paths_are_read_in_turn_and_fully_at_the_end(void **state)
{
    enum {
        THREADS = 3 * AGENT_READING_TOTALS / PATHS_EACH
    };
    uint32_t tids[THREADS];

    for (int i = 0; i < THREADS; i++)
        tids[i] = rig_run_thread(call_many, NULL);

    struct rig_collector *collector = rig_attach();
    rig_read(collector);
    assert_int_equal(collector->totals->len, AGENT_READING_TOTALS);
    rig_read_ended(collector, ticks_nanoseconds());
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(rig_sum(collector, NULL, tids[i]).calls, PATHS_EACH);
}

static void *keep_calling_many(void *barrier)
{
    for (int round = 0; round < 2; round++) {
        call_many(NULL);
        pthread_barrier_wait(barrier);
        pthread_barrier_wait(barrier);
    }
    return NULL;
}

static void test_busy_threads_do_not_keep_later_ones_from_being_read(void **state)
{
    pthread_t threads[2 * AGENT_READING_TOTALS / PATHS_EACH];
    struct rig_collector *collector = NULL;
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, G_N_ELEMENTS(threads) + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_create(&threads[i], NULL, keep_calling_many, &barrier);
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&barrier);
        collector = collector ?: rig_attach();
        rig_read(collector);
        pthread_barrier_wait(&barrier);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_join(threads[i], NULL);
    /* One half was read after one round, and the other after two. */
    assert_int_equal(rig_calls(collector, NULL), 3 * AGENT_READING_TOTALS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_threads_that_start_together_share_one_memory),
        rig_test(test_thread_that_lived_a_while_keeps_its_tid_among_brief_ones),
        rig_test(test_each_thread_keeps_its_tid_if_readings_come_between),
        rig_test(test_thread_that_exits_inside_phases_ends_them),
        rig_test(test_destructors_may_begin_and_end_phases),
        rig_test(test_first_use_keeps_errno_and_is_no_cancellation_point),
        rig_test(test_phases_in_signal_handlers_are_timed_or_counted_as_lost),
        rig_test(test_threads_past_the_limit_are_counted_until_an_area_is_free),
        rig_test(test_calls_lost_for_want_of_a_descriptor_are_counted_later),
        rig_test(test_threads_with_very_many_paths_are_read_in_turn_and_fully_at_the_end),
        rig_test(test_busy_threads_do_not_keep_later_ones_from_being_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
