/* Two ranks, of MPI or with -DSHMEM of OpenSHMEM, that compute 30 ms and 10 ms between barriers.
 * Given a second argument, they compute inside their own reduction instead. Each prints its rank,
 * the CPU time that it did not compute for since main began, and all its CPU time. Usage: ranks
 * ROUNDS [reduce] */
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

static int64_t elsewhere_ns;

/* Not static, so that the compiler keeps its name. */
void compute(int64_t cpu_ms);
__attribute__((noinline)) void compute(int64_t cpu_ms)
{
    elsewhere_ns += spin_cpu_ns(cpu_ms * 1000000);
}

static void report(int rank)
{
    int64_t all_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);

    printf("%d %f %f\n", rank, (all_ns - elsewhere_ns) / 1e9, all_ns / 1e9);
}

#ifdef SHMEM
#include <shmem.h>

int main(int argc, char **argv)
{
    elsewhere_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    shmem_init();
    int rank = shmem_my_pe();

    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        compute(rank ? 10 : 30);
        shmem_barrier_all();
    }
    shmem_finalize();
    report(rank);
    return 0;
}
#else
#include <mpi.h>

static __attribute__((noinline)) void mpi_combine(void *in, void *out, int *count,
                                                  MPI_Datatype *type)
{
    compute(20);
    *(int *)out += *(int *)in;
}

int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Op combine;

    elsewhere_ns = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(mpi_combine, 1, &combine);
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        if (argc > 2) {
            MPI_Allreduce(&rank, &sum, 1, MPI_INT, combine, MPI_COMM_WORLD);
        } else {
            compute(rank ? 10 : 30);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    MPI_Finalize();
    report(rank);
    return 0;
}
#endif
