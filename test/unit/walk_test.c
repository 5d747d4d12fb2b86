/* The rules for states and inferred phases, on made-up stacks. */
#include "unit.h"

#include "symbols/walk.h"

#define MAIN "app:_start libc.so.6:__libc_start_main app:main "
#define THREAD "libc.so.6:clone3 libc.so.6: "
#define GOMP_WORKER THREAD "libgomp.so.1: "
#define OMP_WORKER THREAD "libomp.so.5: libomp.so.5: "
#define OMP_MASTER MAIN "libomp.so.5:__kmpc_fork_call libomp.so.5:__kmp_fork_call libomp.so.5: "
#define MICROTASK "libomp.so.5:__kmp_invoke_microtask "

static struct role role_of(char *frame)
{
    char *colon = strchr(frame, ':');

    if (!colon)
        return (struct role){ RUNTIME_SYSTEM, .is_kernel = true };
    g_autofree char *path = g_strdup_printf("/lib/%.*s", (int)(colon - frame), frame);
    struct role file = runtimes_file_role(path);

    return colon[1] ? runtimes_function_role(file, colon + 1) : file;
}

static void append_path(GString *text, const struct phase_path *path)
{
    gssize start = text->len;

    for (; path; path = path->parent) {
        assert_int_equal(path->origin, PHASE_INFERRED);
        g_string_insert(text, start, path->name);
        g_string_insert_c(text, start, path->parent ? '/' : ' ');
    }
}

/* Frames are FILE:SYMBOL or "kernel", outermost first; "..." before them leaves it incomplete.
 * Returns the walk, without its path. */
static struct walk check(const char *stack, const char *verdict)
{
    struct phase_table *phases = phase_table_new();
    g_auto(GStrv) frames = g_strsplit(stack, " ", -1);
    struct walk walk = { .is_complete = strcmp(*frames, "...") != 0 };

    for (char **frame = frames + !walk.is_complete; *frame; frame++)
        walk_step(&walk, role_of(*frame), phases);
    g_autoptr(GString) found = g_string_new(state_names[walk_finish(&walk, phases)]);

    append_path(found, g_steal_pointer(&walk.path));
    phase_table_free(phases);
    if (strcmp(found->str, verdict) != 0)
        fail_msg("%s is “%s”, not “%s”", stack, found->str, verdict);
    return walk;
}

static void test_program_computes_or_is_in_the_kernel(void **state)
{
    check(MAIN "libblas.so.3:dgemm_ libc.so.6:memcpy", "compute");
    check(MAIN "libc.so.6:write kernel kernel", "kernel");
    check(MAIN "libc.so.6:pthread_mutex_unlock kernel", "kernel");
}

static void test_names_like_a_runtimes_are_the_programs_own(void **state)
{
    check(MAIN "app:mpi_exchange_ app:MPI_Helper app:omp_set_lock_owner app:shmem_setup",
          "compute");
    check(MAIN "libmpi_utils.so:mpi_pack libcompute.so: libomp:", "compute");
    check(MAIN "app:PMPI_Send@plt", "compute");
    check(MAIN "app:mpi_exchange_ libmpi.so.40:MPI_Send", "mpi MPI_Send");
}

static void test_outermost_call_has_all_that_is_under_it(void **state)
{
    check(MAIN "libmpi.so.40:MPI_Wait libc.so.6:sched_yield kernel", "mpi MPI_Wait");
    check(MAIN "libmpich.so.12:MPI_Init libc.so.6:pthread_mutex_lock", "mpi MPI_Init");
    check(MAIN "libmpi.so.40:MPI_File_open mca_io_ompio.so: libmpi.so.40:PMPI_Bcast",
          "mpi MPI_File_open");
    check(MAIN "libmpich.so.12:MPI_Recv libucp.so.0: libvendor.so: libcuda.so.1:cuCtxSynchronize",
          "mpi MPI_Recv");
    check(MAIN "liboshmem.so.40:pshmem_int_put libmpi.so.40:MPI_Barrier libucp.so.0:",
          "shmem shmem_int_put");
}

static void test_every_spelling_gives_the_c_name(void **state)
{
    const char *const spellings[] = {
        "MPI_Allreduce",     "PMPI_Allreduce",        "MPI_ALLREDUCE",
        "mpi_allreduce_",    "pmpi_allreduce__",      "MPI_Allreduce_f",
        "MPI_Allreduce_f08", "mpi_allreduce_f08_",    "pmpir_allreduce_f08ts_large_",
        "ompi_allreduce_f",  "PMPI_Allreduce.part.0",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *stack = g_strconcat(MAIN "libmpi_mpifh.so.40:", spellings[i], NULL);

        check(stack, "mpi MPI_Allreduce");
    }
    check(MAIN "libmpich.so.12:PMPIX_Query_cuda_support", "mpi MPIX_Query_cuda_support");
    check(MAIN "liboshmem.so.40:SHMEM_BARRIER_ALL", "shmem shmem_barrier_all");
}

static void test_call_that_left_no_frame_has_a_general_phase(void **state)
{
    check(MAIN "libmpi.so.40:ompi_request_default_wait libopen-pal.so.40:", "mpi MPI");
    check(MAIN "libmpi.so.40:ompi_mpi_finalize", "mpi MPI_Finalize");
    check(MAIN "mca_spml_ucx.so: libucp.so.0:", "shmem shmem");
    check("... mca_btl_vader.so:", "mpi MPI");
}

static void test_wrappers_stand_for_their_calls_and_hide_no_callback(void **state)
{
    check(MAIN "libphasor-mpich.so:MPI_Send libphasor.so.1:phasor_call_begin", "mpi MPI_Send");
    check(MAIN "libphasor-mpich.so:MPI_Allreduce libmpich.so.12:MPI_Allreduce app:add",
          "compute MPI_Allreduce");
    check(MAIN "app:__wrap_shmem_int_put app:shmem_int_put app:copy", "shmem shmem_int_put");
    check(MAIN "app:__wrap_MPI_Reduce app:PMPI_Reduce app:MPIR_Reduce_local app:add",
          "compute MPI_Reduce");
    check(MAIN "app:__wrap_pthread_mutex_lock app:phasor_span_begin", "lock lock_wait");
    check(MAIN "libphasor-openmp.so:GOMP_parallel libgomp.so.1:GOMP_parallel "
               "libphasor-openmp.so:run_body app:body",
          "compute omp_parallel");
    check(GOMP_WORKER "app:body libphasor-openmp.so:GOMP_task libgomp.so.1:GOMP_task "
                      "libphasor-openmp.so:run_task app:task",
          "compute omp_parallel/omp_task");
    check(MAIN "libphasor.so.1:phasor_begin app:__wrap_solve", "compute");
}

static void test_callback_computes_inside_the_call(void **state)
{
    check(MAIN "libmpich.so.12:MPI_Reduce libmpich.so.12: app:sum", "compute MPI_Reduce");
    check(MAIN "libmpi.so.40:MPI_Reduce mca_coll_tuned.so: libops.so:sum libm.so.6:exp",
          "compute MPI_Reduce");
    check(MAIN "libmpi.so.40:MPI_Comm_free app:forget libc.so.6:free kernel",
          "kernel MPI_Comm_free");
    check(MAIN "libmpi.so.40:MPI_Send app:handler libmpi.so.40:MPI_Abort",
          "mpi MPI_Send/MPI_Abort");
}

static void test_static_link_is_told_by_its_symbols(void **state)
{
    check(MAIN "app:PMPI_Barrier app:MPIR_Barrier app:progress_test app:poll", "mpi MPI_Barrier");
    check(MAIN "app:PMPI_Reduce app:MPIR_Reduce_local app:MPIR_SUM", "mpi MPI_Reduce");
    check(MAIN "app:PMPI_Reduce app:MPIR_Reduce_local app:sum", "compute MPI_Reduce");
    check("app:clone3 app:start_thread app:gomp_thread_start app:f._omp_fn.0",
          "compute omp_parallel");
    check(MAIN "app:GOMP_parallel app:f._omp_fn.0 app:gomp_mutex_lock_slow app:do_spin",
          "lock omp_parallel/lock_wait");
}

static void test_transport_alone_is_no_call(void **state)
{
    assert_false(check(MAIN "libopen-rte.so.40: mca_oob_tcp.so:", "compute").is_transport);
    assert_true(check(THREAD "libpmix.so.2: libc.so.6:pthread_mutex_lock", "compute").is_transport);
}

static void test_master_and_workers_are_alike(void **state)
{
    const char *const regions[] = { MAIN "libgomp.so.1:GOMP_parallel ", GOMP_WORKER,
                                    OMP_MASTER MICROTASK, OMP_WORKER MICROTASK };
    const char *const cases[][2] = {
        { "app:body", "compute omp_parallel" },
        { "libc.so.6:memset", "compute omp_parallel" },
        { "app:body libc.so.6:write kernel", "kernel omp_parallel" },
        { "app:body libomp.so.5:omp_get_wtime", "openmp omp_parallel" },
        { "app:body libomp.so.5:__kmpc_barrier libc.so.6:pthread_cond_wait kernel",
          "openmp omp_parallel/omp_barrier" },
        { "app:body libomp.so.5:__kmpc_barrier libomp.so.5: app:task libm.so.6:sin",
          "compute omp_parallel/omp_barrier/omp_task" },
        { "app:body libgomp.so.1:GOMP_taskwait app:task", "compute omp_parallel/omp_task" },
        { "app:body libgomp.so.1:GOMP_task libgomp.so.1:gomp_mutex_lock_slow",
          "openmp omp_parallel" },
        { "app:body libgomp.so.1:omp_set_lock_ kernel", "lock omp_parallel/lock_wait" },
        { "app:body libgomp.so.1:GOMP_parallel app:body", "compute omp_parallel/omp_parallel" },
        { "libmpi.so.40:MPI_Send", "mpi omp_parallel/MPI_Send" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(regions); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(cases); j++) {
            g_autofree char *stack = g_strconcat(regions[i], cases[j][0], NULL);

            assert_int_equal(check(stack, cases[j][1]).origin,
                             i % 2 ? ORIGIN_WORKER : ORIGIN_PROGRAM);
        }
    }
}

static void test_team_waits_between_bodies(void **state)
{
    check(GOMP_WORKER "libgomp.so.1:", "openmp omp_parallel/omp_barrier");
    check(OMP_WORKER "libc.so.6:sched_yield kernel", "openmp omp_parallel/omp_barrier");
    check(MAIN "libomp.so.5:__kmpc_fork_call libc.so.6:pthread_create",
          "openmp omp_parallel/omp_barrier");
    check(OMP_MASTER "libomp.so.5:", "openmp omp_parallel/omp_barrier");
    check(OMP_WORKER "libomp.so.5: app:task", "compute omp_parallel/omp_barrier/omp_task");
}

static void test_incomplete_stack_does_not_say_whose_thread_it_is(void **state)
{
    assert_int_equal(check("... libgomp.so.1: app:body", "compute").origin, ORIGIN_UNKNOWN);
    assert_int_equal(check(THREAD "app:run", "compute").origin, ORIGIN_PROGRAM);
    assert_int_equal(
        check(THREAD "libgomp.so.1:GOMP_parallel app:body", "compute omp_parallel").origin,
        ORIGIN_PROGRAM);
}

static void test_pthread_waits_are_lock(void **state)
{
    check(MAIN "libpthread-2.28.so:pthread_rwlock_wrlock kernel", "lock lock_wait");
    check(MAIN "libstdc++.so.6: libc.so.6:pthread_cond_wait kernel", "lock cond_wait");
    check(MAIN "libc.so.6:pthread_barrier_wait", "lock barrier_wait");
}

static void test_only_blocking_cuda_calls_are_gpu_wait(void **state)
{
    check(MAIN "libcudart.so.12:cudaDeviceSynchronize libcuda.so.1: kernel", "gpu_wait");
    check(MAIN "app:cudaMemcpy_ptds app:__cudart512 libc.so.6:pthread_mutex_lock", "gpu_wait");
    check(MAIN "app:cudaMemcpyAsync libcuda.so.1:", "compute");
    check(MAIN "app:cudaLaunchKernel libcuda.so.1:cuLaunchKernel", "compute");
}

static void test_any_stack_gives_a_state_and_a_short_path(void **state)
{
    const char *const files[] = { "/app", "/libmpi.so", "/liboshmem.so", "/libgomp.so",
                                  "/libc.so" };
    const char *const starts[] = { "MPI_",          "pmpi_",     "ompi_",        "pshmem_",
                                   "GOMP_parallel", "GOMP_task", "GOMP_barrier", "sem_wait" };
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct phase_table *phases = phase_table_new();

    for (int round = 0; round < 2000; round++) {
        struct walk walk = { .is_complete = g_rand_boolean(random) };
        int depth = 0;

        for (int left = g_rand_int_range(random, 1, 100); left > 0; left--) {
            const char *file = files[g_rand_int_range(random, 0, G_N_ELEMENTS(files))];
            g_autoptr(GString) symbol =
                g_string_new(starts[g_rand_int_range(random, 0, G_N_ELEMENTS(starts))]);

            for (int more = g_rand_int_range(random, 0, 3) * (left % 2 ? 1 : 50); more > 0; more--)
                g_string_append_c(symbol, "__ff\xff"[g_rand_int_range(random, 0, 4 + left % 2)]);
            walk_step(&walk, runtimes_function_role(runtimes_file_role(file), symbol->str), phases);
        }
        assert_in_range(walk_finish(&walk, phases), STATE_COMPUTE, STATE_KERNEL);
        for (const struct phase_path *path = walk.path; path; path = path->parent, depth++)
            assert_in_range(strlen(path->name), 1, RUNTIMES_NAME_BYTES - 1);
        assert_in_range(depth, 0, WALK_DEPTH_MAX);
        phase_table_trim(phases);
    }
    phase_table_free(phases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_program_computes_or_is_in_the_kernel),
        cmocka_unit_test(test_names_like_a_runtimes_are_the_programs_own),
        cmocka_unit_test(test_outermost_call_has_all_that_is_under_it),
        cmocka_unit_test(test_every_spelling_gives_the_c_name),
        cmocka_unit_test(test_call_that_left_no_frame_has_a_general_phase),
        cmocka_unit_test(test_wrappers_stand_for_their_calls_and_hide_no_callback),
        cmocka_unit_test(test_callback_computes_inside_the_call),
        cmocka_unit_test(test_static_link_is_told_by_its_symbols),
        cmocka_unit_test(test_transport_alone_is_no_call),
        cmocka_unit_test(test_master_and_workers_are_alike),
        cmocka_unit_test(test_team_waits_between_bodies),
        cmocka_unit_test(test_incomplete_stack_does_not_say_whose_thread_it_is),
        cmocka_unit_test(test_pthread_waits_are_lock),
        cmocka_unit_test(test_only_blocking_cuda_calls_are_gpu_wait),
        cmocka_unit_test(test_any_stack_gives_a_state_and_a_short_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
