#include "unit.h"

#include "cmd/scribe.h"
#include "model/units.h"
#include "store/file.h"
#include "store/quota.h"
#include "store_rig.h"

static void add_process(struct window *window, int64_t id, int64_t job)
{
    g_array_append_val(window->processes, ((struct process_row){ id, job, .pid = id, .uid = id }));
}

/* One call of each phase in "a/b/c", the last with a sample. Each has a second of its own. */
static void add_calls(struct window *window, int64_t process, uint32_t tid, const char *names)
{
    g_auto(GStrv) parts = g_strsplit(names, "/", -1);
    struct phase_path *path = NULL;

    for (char **name = parts; *name; name++) {
        path = phase_path_new(path, *name, PHASE_USER);
        struct phase_row row = {
            process, { path, tid, 0, -1, 0, 1, g_strv_length(name) * NS_PER_S, NS_PER_S }
        };

        g_array_append_val(window->phases, row);
    }
    struct usage_row usage = { { process, phase_path_ref(path), tid }, .samples = 1 };

    g_array_append_val(window->usage, usage);
    phase_path_ref(path);
    g_array_append_val(window->code, ((struct code_row){ usage, window->time_s }));
}

/* Takes the windows, which end with NULL. */
static sqlite3 *store_with_limit(struct store_rig *rig, unsigned limit, struct window **windows)
{
    struct quota *quota = quota_new(limit);

    store_rig_start(rig);
    for (; *windows; windows++) {
        quota_apply(quota, *windows);
        store_rig_write(rig, *windows);
    }
    quota_free(quota);
    return store_open_to_read(rig->path, NULL);
}

static void test_phases_past_the_limit_become_one_inside_the_last_that_fitted(void **state)
{
    struct window *window = store_rig_empty_window(0);

    add_process(window, 1, 1);
    add_calls(window, 1, 7, "solve/step1");
    add_calls(window, 1, 7, "solve/step2/halo");
    add_calls(window, 1, 7, "solve/step3");
    add_calls(window, 1, 7, "late");
    g_autoptr(sqlite3) db = store_with_limit(*state, 2, (struct window *[]){ window, NULL });

    assert_rows(db, 1, "phases by=path sort=path",
                "path,calls,wall_s,self_s;[other],1,1.0,1.0;solve,3,7.0,3.0;"
                "solve/[other],3,3.0,3.0;solve/step1,1,1.0,1.0;");
    assert_rows(db, 1, "usage by=path sort=path",
                "path,samples;[other],1;solve/[other],2;solve/step1,1;");
    assert_rows(db, 1, "usage by=phase,function sort=phase", "phase,samples;[other],3;step1,1;");
    assert_near(store_rig_ask(*state, 1, "usage", "over_quota"), 4 + 3, 0);
}

static void test_threads_past_the_limit_keep_their_phases(void **state)
{
    struct window *window = store_rig_empty_window(0);

    add_process(window, 1, 1);
    for (uint32_t tid = 1; tid <= 5; tid++)
        add_calls(window, 1, tid, "work");
    g_autoptr(sqlite3) db = store_with_limit(*state, 2, (struct window *[]){ window, NULL });

    assert_rows(db, 1, "phases by=phase,thread sort=thread",
                "phase,thread,calls;work,1,1;work,2,1;work,,3;");
    assert_rows(db, 1, "usage by=thread sort=thread", "thread,samples;1,1;2,1;,3;");
}

static void test_limit_is_for_one_job_and_one_hour(void **state)
{
    struct window *windows[] = { store_rig_empty_window(0), store_rig_empty_window(3599),
                                 store_rig_empty_window(3600), NULL };

    add_process(windows[0], 1, 1);
    add_process(windows[0], 2, 1);
    add_process(windows[0], 3, 2);
    add_calls(windows[0], 1, 7, "a");
    add_calls(windows[1], 2, 7, "b");
    add_calls(windows[1], 3, 7, "c");
    add_calls(windows[2], 2, 7, "d");
    g_autoptr(sqlite3) db = store_with_limit(*state, 1, windows);

    assert_rows(db, ADMINISTRATOR, "phases by=pid,phase sort=pid,phase",
                "pid,phase;1,a;2,[other];2,d;3,c;");
    assert_near(store_rig_ask(*state, 2, "phases", "over_quota"), 2, 0);
    assert_near(store_rig_ask(*state, 3, "phases", "over_quota"), 0, 0);
}

static void test_collector_applies_the_stated_limit(void **state)
{
    struct store_rig *rig = *state;
    g_autoptr(Opener) opener = opener_new_local("/sys");
    struct binaries *binaries = binaries_new(opener);
    struct window *window = store_rig_empty_window(0);

    store_rig_start(rig);
    add_process(window, 1, 1);
    for (uint32_t tid = 1; tid <= QUOTA_PER_HOUR + 10; tid++)
        add_calls(window, 1, tid, "work");
    assert_true(scribe_finish(
        scribe_new(g_steal_pointer(&rig->writer), functions_new(binaries, 0), sites_new(binaries)),
        window, NULL));
    binaries_free(binaries);
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM series"), QUOTA_PER_HOUR + 1);
    assert_near(store_rig_ask(rig, 1, "phases", "calls"), QUOTA_PER_HOUR + 10, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_phases_past_the_limit_become_one_inside_the_last_that_fitted),
        STORE_RIG_TEST(test_threads_past_the_limit_keep_their_phases),
        STORE_RIG_TEST(test_limit_is_for_one_job_and_one_hour),
        STORE_RIG_TEST(test_collector_applies_the_stated_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
