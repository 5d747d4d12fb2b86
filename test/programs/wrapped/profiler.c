/* Another profiling library, which takes some calls and passes them on as PMPI_. */
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>

static int sends;
static const char *label = "";
static double number;

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Pcontrol(const int level, ...)
{
    va_list rest;

    va_start(rest, level);
    label = va_arg(rest, const char *);
    number = va_arg(rest, double);
    va_end(rest);
    return PMPI_Pcontrol(level);
}

int MPI_Finalize(void)
{
    fprintf(stderr, "profiler: %d sends, %s %g\n", sends, label, number);
    return PMPI_Finalize();
}
