#include "unit.h"

#include "model/units.h"
#include "store/file.h"
#include "store_rig.h"

#define HOUR_S 3600
#define ALICE 1000
#define BOB 1001

/* Ranks 0 and 1 are one program. Each later one differs from them in one way. */
static const struct process_row processes[] = {
    { 1, 1, 1, ALICE, 0, .app = "a" },
    { 2, 1, 2, ALICE, 1, .app = "a" },
    { 3, 1, 3, BOB, 2, .app = "a" },
    { 4, 1, 4, ALICE, 3, true, .app = "a" },
    { 5, 2, 5, ALICE, 4, .app = "a" },
    { 6, 1, 6, ALICE, 5, .app = "b" },
    { 7, 1, 7, ALICE, 6, .app = "a", .job_step = "1" },
};

/* Rank n has 2^n samples and as many cycles in function f, ten minutes into the first hour. */
static void write_ranks(struct store_rig *rig)
{
    struct window *window = store_rig_empty_window(600);
    struct mapping *mapping = mapping_new(&(struct mapping_facts){ .path = "/m" }, 0);

    g_array_append_val(window->events, ((struct event_row){ "cycles", NS_PER_S, NS_PER_S }));
    g_array_append_val(window->jobs, ((struct job_row){ 1, JOB_SLURM, .uid = ALICE, .name = "1" }));
    g_array_append_val(window->jobs, ((struct job_row){ 2, JOB_SLURM, .uid = ALICE, .name = "2" }));
    g_array_append_vals(window->processes, processes, G_N_ELEMENTS(processes));
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(processes); i++) {
        static const struct location location = { 1, "", "f" };
        const struct process_row *process = &processes[i / 2];
        struct code_row row = { { { process->id, NULL, process->pid },
                                  i % 2,
                                  process->rank,
                                  1 << process->rank,
                                  1 << process->rank },
                                window->time_s,
                                { mapping_ref(mapping), 0, &location } };

        g_array_append_val(window->usage, row.usage);
        g_array_append_val(window->code, row);
    }
    mapping_unref(mapping);
    store_rig_start(rig);
    store_rig_write(rig, window);
}

static void test_sums_by_function_keep_owners_jobs_and_programs_apart_in_every_tier(void **state)
{
    static const int moments_s[] = { 601, 610, 660, 1200, HOUR_S, 7 * HOUR_S, 200 * HOUR_S };
    struct store_rig *rig = *state;

    write_ranks(rig);
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(moments_s); i++) {
        store_rig_write(rig, store_rig_empty_window(moments_s[i]));
        assert_rows(db, ALICE, "usage by=function,job,app,job_step sort=samples",
                    "function,job,app,job_step,samples,cycles;"
                    "f,1,a,,3,3;f,2,a,,16,16;f,1,b,,32,32;f,1,a,1,64,64;");
        assert_rows(db, BOB, "usage by=function", "function,samples;f,4;");
        assert_rows(db, ADMINISTRATOR, "usage by=function", "function,samples;f,127;");
        assert_rows(db, ALICE, "usage by=function rank=1", "function,samples;f,2;");
    }
    assert_int_equal(store_rig_integer(rig, "SELECT count(*) FROM program_usage"), 2 * 6);
}

static void test_counters_of_a_ranks_functions_are_null_once_only_hours_are_kept(void **state)
{
    struct store_rig *rig = *state;
    const char *words = "usage by=function rank=1";

    write_ranks(rig);
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);

    store_rig_write(rig, store_rig_empty_window(6 * HOUR_S));
    assert_rows(db, ALICE, words, "samples,cycles;2,2;");
    store_rig_write(rig, store_rig_empty_window(7 * HOUR_S));
    assert_rows(db, ALICE, words, "samples,cycles;2,;");
    assert_rows(db, ALICE, "usage rank=1", "samples,cycles;2,2;");
    g_autofree char *quality = query_store_quality(db, ALICE, words);

    assert_contains(quality, "counters are null");
}

static void test_step_widens_for_functions_before_it_does_for_totals(void **state)
{
    struct store_rig *rig = *state;

    write_ranks(rig);
    store_rig_write(rig, store_rig_empty_window(7 * HOUR_S));
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    g_autofree char *quality = query_store_quality(db, ALICE, "usage by=time,function step=10m");

    assert_contains(quality, "the step is 3600 s");
    assert_rows(db, BOB, "usage by=time,function step=10m", "time,samples;2027-01-01T00:00:00Z,4;");
    assert_rows(db, BOB, "usage by=time step=10m", "time,samples;2027-01-01T00:10:00Z,4;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_sums_by_function_keep_owners_jobs_and_programs_apart_in_every_tier),
        STORE_RIG_TEST(test_counters_of_a_ranks_functions_are_null_once_only_hours_are_kept),
        STORE_RIG_TEST(test_step_widens_for_functions_before_it_does_for_totals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
