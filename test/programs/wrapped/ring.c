/* Passes messages round a communicator whose ranks run against those of the world. */
#include <mpi.h>

#include "claim.h"

#define TURNS 10

int main(void)
{
    static double out[100], in[100];
    int world_rank, rank, size;
    MPI_Comm ring;

    CALL(MPI_Init, NULL, NULL);
    CALL(MPI_Comm_rank, MPI_COMM_WORLD, &world_rank);
    CALL(MPI_Comm_split, MPI_COMM_WORLD, 0, -world_rank, &ring);
    CALL(MPI_Comm_rank, ring, &rank);
    CALL(MPI_Comm_size, ring, &size);
    int count = 10 * (world_rank + 1), next_in_world = (world_rank + size - 1) % size;
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Request request;

        CALL(MPI_Irecv, in, 100, MPI_DOUBLE, (rank + size - 1) % size, 0, ring, &request);
        MOVES(next_in_world, 8 * count, MPI_Send, out, count, MPI_DOUBLE, (rank + 1) % size, 0,
              ring);
        CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
    }
    CALL(MPI_Pcontrol, 1, "step", 2.5);
    return CALL(MPI_Finalize, );
}
