/* Exchanges a message with a spawned copy of itself, which has no rank in this world. */
#include <mpi.h>

#include "claim.h"

int main(int argc, char **argv)
{
    MPI_Comm other;
    int ints[6] = { 0 };

    CALL(MPI_Init, NULL, NULL);
    CALL(MPI_Comm_get_parent, &other);
    if (other == MPI_COMM_NULL)
        CALL(MPI_Comm_spawn, argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
             MPI_ERRCODES_IGNORE);
    GIVES(24, MPI_Sendrecv_replace, ints, 6, MPI_INT, 0, 0, 0, 0, other, MPI_STATUS_IGNORE);
    CALL(MPI_Comm_disconnect, &other);
    return CALL(MPI_Finalize, );
}
