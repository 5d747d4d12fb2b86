/* States and inherited phases of a window's rows. Its files cannot be read, so only paths count. */
#include "unit.h"

#include "model/phase_table.h"
#include "symbols/states.h"

enum {
    MAIN_TID = 10,
    WORKER_TID,
    OTHER_TID,
    FOURTH_TID
};

#define WORKER "/libgomp.so /app"
#define PLAIN "/app /app"

static struct {
    struct states *states;
    struct phase_table *paths;
    struct window *window;
    GHashTable *mappings;
} rig;

static int set_up(void **state)
{
    rig.states = states_new(NULL);
    rig.paths = phase_table_new();
    rig.window = window_new();
    rig.mappings = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (void *)mapping_unref);
    return 0;
}

static int tear_down(void **state)
{
    window_free(rig.window);
    states_free(rig.states);
    phase_table_free(rig.paths);
    g_hash_table_unref(rig.mappings);
    return 0;
}

static void next_window(int64_t later_s)
{
    int64_t time_s = rig.window->time_s + later_s;

    window_free(rig.window);
    rig.window = window_new();
    rig.window->time_s = time_s;
}

static struct mapping *mapping_of(const char *path)
{
    struct mapping *mapping = g_hash_table_lookup(rig.mappings, path);

    if (!mapping) {
        mapping = mapping_new(&(struct mapping_facts){ .path = path }, 0);
        g_hash_table_insert(rig.mappings, mapping->path, mapping);
    }
    return mapping;
}

/* Returns a reference. */
static struct phase_path *path_of(const char *text)
{
    g_auto(GStrv) names = g_strsplit(text, "/", -1);
    struct phase_path *path = NULL;

    for (char **name = names; *name; name++)
        path = phase_table_child(rig.paths, path, *name, PHASE_USER);
    return phase_path_ref(path);
}

static struct code_row *row_at(guint index)
{
    return &g_array_index(rig.window->code, struct code_row, index);
}

/* Files, outermost first. One alone makes a counter's sample. */
static struct code_row *add_sample(uint32_t tid, const char *files)
{
    g_auto(GStrv) paths = g_strsplit(files, " ", -1);
    unsigned depth = g_strv_length(paths) - 1;
    struct frame frames[8] = { 0 };

    for (unsigned i = 0; i < depth; i++)
        frames[i].mapping = mapping_of(paths[depth - 1 - i]);
    struct code_row row = {
        .usage = { { .process = 1, .tid = tid }, .event = !depth, .samples = 1 },
        .time_s = rig.window->time_s,
        .leaf = { mapping_ref(mapping_of(paths[depth])) },
        .callers = depth ? stack_new(frames, depth, true) : NULL,
    };

    g_array_append_val(rig.window->code, row);
    return row_at(rig.window->code->len - 1);
}

static void add_ancestor(uint32_t tid, const char *path, bool is_last)
{
    g_array_append_val(rig.window->ancestors,
                       ((struct ancestor){ path_of(path), tid, .is_last = is_last }));
}

/* Of a process with the agent. Its creator is the main thread, unless another follows. */
static struct code_row *add_phased(uint32_t tid, const char *files, const char *own,
                                   const char *mains)
{
    struct code_row *row = add_sample(tid, files);

    row->families = FAMILY_OWN;
    row->usage.series.path = path_of(own);
    row->ancestors = rig.window->ancestors->len + 1;
    if (mains)
        add_ancestor(MAIN_TID, mains, true);
    return row;
}

/* Each row's state and path. */
static void check(const char *expected)
{
    g_autoptr(GString) found = g_string_new(NULL);

    states_assign(rig.states, rig.window);
    for (guint i = 0; i < rig.window->code->len; i++) {
        const struct series_key *series = &row_at(i)->usage.series;
        gssize start = g_string_append(found, state_names[series->state])->len;

        for (const struct phase_path *path = series->path; path; path = path->parent)
            g_string_insert_c(g_string_insert(found, start, path->name), start, '/');
        g_string_append_c(found, ';');
    }
    assert_string_equal(found->str, expected);
}

static void test_phases_are_inferred_only_without_the_agent(void **state)
{
    add_sample(MAIN_TID, "/app /libmpi.so [kernel]");
    add_phased(OTHER_TID, "/app /libmpi.so [kernel]", "halo", "");
    add_sample(MAIN_TID, "/app [kernel]");
    add_sample(0, PLAIN)->usage.samples = 0;
    check("mpi/MPI;mpi/halo;kernel;;");
}

static void add_wrapped(uint32_t tid, const char *files, const char *call, unsigned families)
{
    struct code_row *row = add_sample(tid, files);

    row->families = families;
    row->usage.series.path = call ? phase_path_new(NULL, call, PHASE_RUNTIME) : NULL;
}

static void test_stacks_stand_in_only_for_the_wrappers_that_are_missing(void **state)
{
    add_wrapped(MAIN_TID, "/app /libmpi.so", "lock_hold", FAMILY_LOCK);
    add_wrapped(MAIN_TID, "/app /libmpi.so", "MPI_Send", 0);
    add_wrapped(MAIN_TID, "/app /libmpi.so", NULL, FAMILY_MPI);
    add_wrapped(WORKER_TID, WORKER " /libmpi.so", "MPI_Send", FAMILY_MPI);
    add_wrapped(WORKER_TID, WORKER " /libmpi.so", "omp_parallel", FAMILY_OPENMP);
    check("mpi/lock_hold/MPI;mpi/MPI_Send;mpi;mpi/omp_parallel/MPI_Send;mpi/omp_parallel/MPI;");
}

static void test_worker_does_not_inherit_its_starters_wrapped_call(void **state)
{
    add_phased(WORKER_TID, WORKER, "", "solve");
    struct ancestor *starter = &g_array_index(rig.window->ancestors, struct ancestor, 0);

    starter->path = phase_path_new(starter->path, "MPI_Send", PHASE_RUNTIME);
    phase_path_unref(starter->path->parent);
    check("compute/solve;");
}

static void test_counter_follows_its_threads_clock_samples_in_that_function(void **state)
{
    add_sample(MAIN_TID, "/libc.so");
    add_sample(MAIN_TID, "/app /libmpi.so /libc.so");
    add_sample(MAIN_TID, "/libc.so");
    add_sample(OTHER_TID, "/libc.so");
    add_sample(MAIN_TID, "/app");
    add_sample(OTHER_TID, "/libmpi.so");
    check("mpi/MPI;mpi/MPI;mpi/MPI;compute;compute;mpi/MPI;");
}

static void test_progress_thread_counts_only_in_a_process_that_calls_mpi(void **state)
{
    add_sample(MAIN_TID, "/app /libmpi.so");
    check("mpi/MPI;");
    next_window(1);
    add_sample(OTHER_TID, "/libc.so /libpmix.so");
    add_sample(OTHER_TID, "/libc.so /libpmix.so")->usage.series.process = 2;
    check("mpi;compute;");
}

static void test_worker_is_remembered_until_it_has_long_been_silent(void **state)
{
    add_sample(WORKER_TID, WORKER);
    check("compute/omp_parallel;");
    for (int i = 0; i < 5; i++) {
        next_window(500);
        add_sample(WORKER_TID, PLAIN)->callers->is_complete = false;
        add_sample(WORKER_TID, "/libm.so");
        check("compute/omp_parallel;compute/omp_parallel;");
    }
    next_window(2000);
    add_sample(WORKER_TID, "/libm.so");
    check("compute;");
}

static void test_only_workers_inherit(void **state)
{
    add_phased(WORKER_TID, "/app", "", "solve");
    add_phased(WORKER_TID, WORKER, "", "solve/step");
    add_phased(OTHER_TID, PLAIN, "", "solve");
    check("compute/solve;compute/solve/step;compute;");
    next_window(1);
    add_phased(WORKER_TID, PLAIN, "", "solve");
    check("compute;");
}

static void test_phase_that_the_team_opens_is_not_inherited(void **state)
{
    add_phased(WORKER_TID, WORKER, "", "solve/work/deep");
    add_phased(WORKER_TID, WORKER, "work", "solve/work");
    add_phased(OTHER_TID, WORKER, "work/deep", "solve");
    check("compute/solve;compute/solve/work;compute/solve/work/deep;");
    next_window(1);
    add_phased(WORKER_TID, WORKER, "", "solve/brief");
    g_array_append_val(rig.window->phases,
                       ((struct phase_row){ 1, { path_of("brief"), OTHER_TID } }));
    check("compute/solve;");
}

static void test_inheritance_goes_up_through_workers_only(void **state)
{
    add_phased(WORKER_TID, WORKER, "outer", "solve");
    add_phased(FOURTH_TID, WORKER, "", NULL);
    add_ancestor(WORKER_TID, "outer", false);
    add_ancestor(MAIN_TID, "solve/outer", true);
    check("compute/solve/outer;compute/solve/outer;");
    next_window(1);
    add_phased(FOURTH_TID, WORKER, "", NULL);
    add_ancestor(OTHER_TID, "outer", false);
    add_ancestor(MAIN_TID, "solve", true);
    check("compute/outer;");
}

static void test_estimate_of_the_starters_phase_is_counted(void **state)
{
    add_phased(WORKER_TID, WORKER, "", "solve");
    add_phased(OTHER_TID, PLAIN, "", "solve");
    for (int i = 0; i < 2; i++)
        g_array_index(rig.window->ancestors, struct ancestor, i).is_unplaced = true;
    check("compute/solve;compute;");
    assert_int_equal(rig.window->losses->len, 1);
    assert_int_equal(g_array_index(rig.window->losses, struct loss_row, 0).count, 1);
}

#define rig_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_phases_are_inferred_only_without_the_agent),
        rig_test(test_stacks_stand_in_only_for_the_wrappers_that_are_missing),
        rig_test(test_worker_does_not_inherit_its_starters_wrapped_call),
        rig_test(test_counter_follows_its_threads_clock_samples_in_that_function),
        rig_test(test_progress_thread_counts_only_in_a_process_that_calls_mpi),
        rig_test(test_worker_is_remembered_until_it_has_long_been_silent),
        rig_test(test_only_workers_inherit),
        rig_test(test_phase_that_the_team_opens_is_not_inherited),
        rig_test(test_inheritance_goes_up_through_workers_only),
        rig_test(test_estimate_of_the_starters_phase_is_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
