/* A library with two of MPI's names: a serial stand-in, or with FOREIGN an MPI that has no
 * wrappers. Its second function checks that every kind of argument arrives. */
#include <stdarg.h>

#include "stand_in.h"

int MPI_Init(void *argc, void *argv)
{
    return 0;
}

#ifdef FOREIGN
int PMPI_Init(void *argc, void *argv) __attribute__((alias("MPI_Init")));
#endif

int MPI_Pcontrol(int level, ...)
{
    va_list arguments;
    int right = 0;

    va_start(arguments, level);
    for (int i = 1; i <= 10; i++)
        right += va_arg(arguments, int) == i && va_arg(arguments, double) == i / 2.0;
    va_end(arguments);
    return level + right;
}
