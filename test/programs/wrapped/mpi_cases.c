/* Makes each kind of MPI call on three ranks. The argument is a file to write. */
#include <mpi.h>
#include <pthread.h>

#include "claim.h"

#define WORLD MPI_COMM_WORLD
#define RANKS 3

/* For arguments that MPI ignores. */
#define NO_ARRAY ((void *)8)
#define NO_TYPE ((MPI_Datatype)8)

static int me, rank, next, previous, peer; /* all but me and peer are of `back` */
static MPI_Comm back;
static int out[256], in[256];
static const int counts[] = { 1, 2, 3 }, twos[] = { 2, 2, 2 }, offsets[] = { 0, 16, 32 };

static MPI_Datatype new_type(int ints)
{
    MPI_Datatype type;

    CALL(MPI_Type_vector, ints, 1, 2, MPI_INT, &type);
    CALL(MPI_Type_commit, &type);
    return type;
}

static void point_to_point(void)
{
    MPI_Request request;

    MOVES(peer, 12, MPI_Issend, out, 3, MPI_INT, next, 0, back, &request);
    CALL(MPI_Recv, in, 9, MPI_INT, MPI_ANY_SOURCE, 0, back, MPI_STATUS_IGNORE);
    CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
    MOVES(peer, 0, MPI_Sendrecv_replace, in, 0, MPI_INT, next, 1, previous, 1, back,
          MPI_STATUS_IGNORE);
    CALL(MPI_Send, out, 5, MPI_INT, MPI_PROC_NULL, 0, back);
#if MPI_VERSION >= 4
    MOVES(peer, 28, MPI_Sendrecv_c, out, 7, MPI_INT, next, 2, in, 7, MPI_INT, previous, 2, back,
          MPI_STATUS_IGNORE);
    GIVES(24, MPI_Alltoallv_c, out, (MPI_Count[]){ 2, 2, 2 }, (MPI_Aint[]){ 0, 2, 4 }, MPI_INT, in,
          (MPI_Count[]){ 2, 2, 2 }, (MPI_Aint[]){ 0, 2, 4 }, MPI_INT, back);
    CALL(MPI_Allreduce_init, out, in, 5, MPI_INT, MPI_SUM, back, MPI_INFO_NULL, &request);
    GIVES(20, MPI_Start, &request);
    CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
    CALL(MPI_Request_free, &request);
#endif
}

/* Each turn gets the handles that the one before freed, for other sizes and other ranks. */
static void reused_handles(void)
{
    for (int turn = 1; turn <= 4; turn++) {
        int step = turn % 2 ? 1 : RANKS - 1, own = turn % 2 ? me : rank;
        int to = (own + 1) % RANKS, from = (own + RANKS - 1) % RANKS;
        MPI_Datatype type = new_type(turn);
        MPI_Request requests[2], *send = &requests[turn % 2], *receive = &requests[!(turn % 2)];
        MPI_Comm comm;

        CALL(MPI_Comm_split, WORLD, 0, own, &comm);
        for (MPI_Request *request = requests; request < requests + 2; request++) {
            if (request == send)
                CALL(MPI_Send_init, out, 2, type, to, 0, comm, request);
            else
                CALL(MPI_Recv_init, in, 2, type, from, 0, comm, request);
        }
        CALL(MPI_Start, receive);
        MOVES((me + step) % RANKS, 8 * turn, MPI_Start, send);
        CALL(MPI_Waitall, 2, requests, MPI_STATUSES_IGNORE);
        CALL(MPI_Startall, 2, requests);
        claim("MPI_Startall", (me + step) % RANKS, 0, 8L * turn);
        CALL(MPI_Waitall, 2, requests, MPI_STATUSES_IGNORE);
        CALL(MPI_Request_free, send);
        CALL(MPI_Request_free, receive);
        CALL(MPI_Type_free, &type);
        CALL(MPI_Comm_free, &comm);
    }
}

static void collectives(void)
{
    const int own[] = { rank + 1, rank + 1, rank + 1 };
    const MPI_Datatype types[] = { MPI_CHAR, MPI_SHORT, MPI_INT };
    const MPI_Datatype own_types[] = { types[rank], types[rank], types[rank] };
    const MPI_Datatype shorts[] = { MPI_SHORT, MPI_SHORT, MPI_SHORT };
    MPI_Request request;

    CALL(MPI_Barrier, back);
    GIVES(rank == 1 ? 20 : 0, MPI_Bcast, out, 5, MPI_INT, 1, back);
    GIVES(24, MPI_Reduce, out, in, 6, MPI_INT, MPI_SUM, 0, back);
    GIVES(28, MPI_Iallreduce, MPI_IN_PLACE, in, 7, MPI_INT, MPI_SUM, back, &request);
    CALL(MPI_Wait, &request, MPI_STATUS_IGNORE);
    GIVES(8, MPI_Exscan, out, in, 2, MPI_INT, MPI_SUM, back);
    GIVES(24, MPI_Reduce_scatter, out, in, counts, MPI_INT, MPI_SUM, back);
    GIVES(48, MPI_Reduce_scatter_block, out, in, 4, MPI_INT, MPI_SUM, back);
    if (rank == 2) {
        GIVES(8, MPI_Gather, MPI_IN_PLACE, 99, NO_TYPE, in, 2, MPI_INT, 2, back);
        GIVES(12, MPI_Gatherv, MPI_IN_PLACE, 99, NO_TYPE, in, counts, offsets, MPI_INT, 2, back);
        GIVES(24, MPI_Scatter, out, 2, MPI_INT, in, 2, MPI_INT, 2, back);
        GIVES(24, MPI_Scatterv, out, counts, offsets, MPI_INT, in, 3, MPI_INT, 2, back);
    } else {
        GIVES(8, MPI_Gather, out, 2, MPI_INT, NULL, 99, NO_TYPE, 2, back);
        GIVES(4 * own[0], MPI_Gatherv, out, own[0], MPI_INT, NULL, NO_ARRAY, NO_ARRAY, NO_TYPE, 2,
              back);
        CALL(MPI_Scatter, NULL, 99, NO_TYPE, in, 2, MPI_INT, 2, back);
        CALL(MPI_Scatterv, NULL, NO_ARRAY, NO_ARRAY, NO_TYPE, in, own[0], MPI_INT, 2, back);
    }
    GIVES(12, MPI_Allgather, MPI_IN_PLACE, 99, NO_TYPE, in, 3, MPI_INT, back);
    GIVES(4 * own[0], MPI_Allgatherv, MPI_IN_PLACE, 99, NO_TYPE, in, counts, offsets, MPI_INT,
          back);
    GIVES(36, MPI_Alltoall, MPI_IN_PLACE, 99, NO_TYPE, in, 3, MPI_INT, back);
    GIVES(24, MPI_Alltoallv, out, counts, offsets, MPI_INT, in, own, offsets, MPI_INT, back);
    GIVES(24, MPI_Alltoallv, MPI_IN_PLACE, NO_ARRAY, NO_ARRAY, NO_TYPE, in, twos, offsets, MPI_INT,
          back);
    GIVES(17, MPI_Alltoallw, out, counts, offsets, types, in, own, offsets, own_types, back);
    GIVES(12, MPI_Alltoallw, MPI_IN_PLACE, NO_ARRAY, NO_ARRAY, NO_ARRAY, in, twos, offsets, shorts,
          back);
}

static void neighbors(void)
{
    MPI_Comm line;
    int sides = me == 1 ? 2 : 1;

    CALL(MPI_Cart_create, WORLD, 1, (int[]){ RANKS }, (int[]){ 0 }, 0, &line);
    GIVES(12, MPI_Neighbor_allgather, out, 3, MPI_INT, in, 3, MPI_INT, line);
    GIVES(12 * sides, MPI_Neighbor_alltoall, out, 3, MPI_INT, in, 3, MPI_INT, line);
    GIVES(8 * sides, MPI_Neighbor_alltoallv, out, twos, offsets, MPI_INT, in, twos, offsets,
          MPI_INT, line);
    CALL(MPI_Comm_free, &line);
}

/* Between world rank 0, and ranks 1 and 2. */
static void between_groups(void)
{
    MPI_Comm half, both;

    CALL(MPI_Comm_split, WORLD, me > 0, me, &half);
    CALL(MPI_Intercomm_create, half, 0, WORLD, !me, 0, &both);
    if (me == 0)
        MOVES(2, 16, MPI_Send, out, 4, MPI_INT, 1, 0, both);
    if (me == 2)
        CALL(MPI_Recv, in, 4, MPI_INT, 0, 0, both, MPI_STATUS_IGNORE);
    int root = (int[]){ 0, MPI_ROOT, MPI_PROC_NULL }[me];
    GIVES(me == 1 ? 20 : 0, MPI_Bcast, out, 5, MPI_INT, root, both);
    GIVES(me == 0 ? 24 : 0, MPI_Gather, out, 6, MPI_INT, in, 6, MPI_INT, root, both);
    GIVES(me ? 8 : 24, MPI_Alltoall, out, me ? 2 : 3, MPI_INT, in, me ? 3 : 2, MPI_INT, both);
    CALL(MPI_Comm_free, &both);
    CALL(MPI_Comm_free, &half);
}

static void one_sided(void)
{
    MPI_Win window;
    int *memory;

    CALL(MPI_Win_allocate, 1024, 4, MPI_INFO_NULL, back, &memory, &window);
    CALL(MPI_Win_fence, 0, window);
    MOVES(peer, 16, MPI_Put, out, 4, MPI_INT, next, 0, 4, MPI_INT, window);
    MOVES(peer, 20, MPI_Get, in, 5, MPI_INT, next, 8, 5, MPI_INT, window);
    MOVES(peer, 24, MPI_Get_accumulate, NULL, 0, MPI_INT, in + 8, 6, MPI_INT, next, 16, 6, MPI_INT,
          MPI_NO_OP, window);
    MOVES(peer, 4, MPI_Fetch_and_op, out, in + 16, MPI_INT, next, 32, MPI_SUM, window);
    CALL(MPI_Put, out, 4, MPI_INT, MPI_PROC_NULL, 0, 4, MPI_INT, window);
    CALL(MPI_Win_fence, 0, window);
    CALL(MPI_Win_free, &window);
}

static void files(const char *path)
{
    MPI_File file;

    CALL(MPI_File_open, back, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    GIVES(40, MPI_File_write_at_all, file, 40L * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE);
    GIVES(12, MPI_File_read, file, in, 3, MPI_INT, MPI_STATUS_IGNORE);
    CALL(MPI_File_close, &file);
}

static int errors;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    errors++;
}

/* Errors anywhere but on `lenient` stay fatal, until those about a communicator are due. */
static void mistakes(void)
{
    MPI_Errhandler handler;
    MPI_Comm lenient;

    CALL(MPI_Comm_create_errhandler, count_error, &handler);
    CALL(MPI_Comm_dup, WORLD, &lenient);
    CALL(MPI_Comm_set_errhandler, lenient, handler);
    CALL(MPI_Send, out, 1, MPI_DATATYPE_NULL, 0, 0, lenient);
    CALL(MPI_Send, out, -1, MPI_INT, 0, 0, lenient);
    CALL(MPI_Send, out, 1, MPI_INT, RANKS, 0, lenient);
    CALL(MPI_Send, out, 1, (MPI_Datatype)0, 0, 0, lenient);
    CALL(MPI_Comm_set_errhandler, WORLD, handler);
    CALL(MPI_Comm_set_errhandler, MPI_COMM_SELF, handler);
    CALL(MPI_Send, out, 1, MPI_INT, 0, 0, MPI_COMM_NULL);
    CHECK(errors == 5);
}

static void *talk_to_self(void *argument)
{
    int tag = *(int *)argument, sent[64] = { 0 }, got[64];

    for (int turn = 0; turn < 50; turn++) {
        int ints = 1 + (turn + tag) % 7;
        MPI_Datatype type = new_type(ints);

        MOVES(me, 4 * ints, MPI_Sendrecv, sent, 1, type, 0, tag, got, 1, type, 0, tag,
              MPI_COMM_SELF, MPI_STATUS_IGNORE);
        CALL(MPI_Type_free, &type);
    }
    return NULL;
}

static void threads(void)
{
    pthread_t ids[RANKS];

    for (int i = 0; i < RANKS; i++)
        pthread_create(&ids[i], NULL, talk_to_self, (void *)&counts[i]);
    for (int i = 0; i < RANKS; i++)
        pthread_join(ids[i], NULL);
}

int main(int argc, char **argv)
{
    int answer;

    CALL(MPI_Initialized, &answer);
    CALL(MPI_Init_thread, NULL, NULL, MPI_THREAD_MULTIPLE, &answer);
    CHECK(answer == MPI_THREAD_MULTIPLE);
    CALL(MPI_Comm_rank, WORLD, &me);
    CALL(MPI_Comm_split, WORLD, 0, -me, &back);
    rank = RANKS - 1 - me;
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    peer = RANKS - 1 - next;
    point_to_point();
    reused_handles();
    collectives();
    neighbors();
    between_groups();
    one_sided();
    files(argv[1]);
    threads();
    mistakes();
    CALL(MPI_Finalize, );
    return CALL(MPI_Finalized, &answer);
}
