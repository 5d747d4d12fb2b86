/* Sends between two ranks through a session, without MPI_Init, where the MPI has sessions. */
#include <mpi.h>

#include "claim.h"

int main(void)
{
#ifdef MPI_SESSION_NULL
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int me, ints[6] = { 0 };

    CALL(MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    CALL(MPI_Group_from_session_pset, session, "mpi://WORLD", &group);
    CALL(MPI_Comm_create_from_group, group, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    CALL(MPI_Comm_rank, comm, &me);
    MOVES(!me, 24, MPI_Sendrecv_replace, ints, 6, MPI_INT, !me, 0, !me, 0, comm, MPI_STATUS_IGNORE);
    CALL(MPI_Comm_free, &comm);
    CALL(MPI_Group_free, &group);
    CALL(MPI_Session_finalize, &session);
#endif
}
