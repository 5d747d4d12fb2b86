/* Times calls with a peer and bytes through the wrappers, and the same calls straight into the
 * runtime. It runs as one rank, or with -DSHMEM as one PE, and a collector must attach. */
#include <dlfcn.h>

#include "agent_memory.h"
#include "loop_timer.h"

/* Makes loops for the wrapper and for the function behind it, which both get a pointer to call. */
#define LOOPS_OF(name, ...)                                                                        \
    static void call_##name(__typeof__(name) *function)                                            \
    {                                                                                              \
        for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++)                                           \
            function(__VA_ARGS__);                                                                 \
    }                                                                                              \
    static void wrapped_##name(void)                                                               \
    {                                                                                              \
        call_##name(dlsym(RTLD_DEFAULT, #name));                                                   \
    }                                                                                              \
    static void bare_##name(void)                                                                  \
    {                                                                                              \
        call_##name(dlsym(dlopen(runtime, RTLD_LAZY | RTLD_NOLOAD), #name));                       \
    }
#define ROWS_OF(name)                                                                              \
    { #name, wrapped_##name },                                                                     \
    {                                                                                              \
        "bare " #name, bare_##name                                                                 \
    }

static const char *runtime;
static long sent, *target;

#ifdef SHMEM
#include <shmem.h>

LOOPS_OF(shmem_long_put, target, &sent, 1, 0)
static const struct loop loops[] = { { "counter", loop_counter }, ROWS_OF(shmem_long_put) };

static void start(void)
{
    shmem_init();
    target = shmem_malloc(sizeof *target);
}

static void finish(void)
{
    shmem_finalize();
}
#else
#include <mpi.h>

static MPI_Win window;

LOOPS_OF(MPI_Put, &sent, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window)
LOOPS_OF(MPI_Allreduce, &sent, target, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD)
static const struct loop loops[] = { { "counter", loop_counter },
                                     ROWS_OF(MPI_Put),
                                     ROWS_OF(MPI_Allreduce) };

static void start(void)
{
    MPI_Init(NULL, NULL);
    MPI_Win_allocate_shared(sizeof *target, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &target, &window);
    MPI_Win_lock_all(0, window);
}

static void finish(void)
{
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
#endif

/* The argument is the runtime's library. */
int main(int argc, char **argv)
{
    runtime = argv[1];
    start();
    struct layout_header *header = find_header();
    if (!wait_for_collector(header)) {
        fprintf(stderr, "wrapper_cost: no collector attached through %s\n", endpoints_run_dir());
        return 1;
    }
    size_t count = sizeof loops / sizeof loops[0];
    uint64_t before = recorded_calls(header);

    time_loops(loops, count);
    if (recorded_calls(header) - before != count / 2 * BATCHES * TURNS * PAIRS_PER_TURN) {
        fprintf(stderr, "wrapper_cost: the agent did not record just the wrapped calls\n");
        return 1;
    }
    finish();
    return 0;
}
