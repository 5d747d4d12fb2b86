/* Enters three barriers. With TOOL, it is a profiling library that says so at each. */
#include <mpi.h>
#include <stdio.h>

#ifdef TOOL
int MPI_Barrier(MPI_Comm comm)
{
    puts(TOOL);
    return PMPI_Barrier(comm);
}
#else
int main(void)
{
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 3; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
#endif
