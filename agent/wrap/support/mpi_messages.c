/* Bytes and peers of MPI calls. */
#include "mpi_messages.h"

/* Where Fortran's MPI_IN_PLACE is, in Open MPI, and in MPICH without and with mpi_f08. */
#define FOREIGN extern __attribute__((weak, visibility("default")))
FOREIGN char mpi_fortran_in_place_, mpi_fortran_in_place;
FOREIGN void *mpich_in_place __asm__("MPIR_F_MPI_IN_PLACE");
FOREIGN char mpich_f08_in_place __asm__("MPIR_F08_MPI_IN_PLACE");

bool wrap_fortran_is_in_place(const void *buffer)
{
    return buffer &&
           (buffer == &mpi_fortran_in_place_ || buffer == &mpi_fortran_in_place ||
            buffer == &mpich_f08_in_place || (&mpich_in_place && buffer == mpich_in_place));
}

static int64_t number_at(struct mpi_array array, int index)
{
    if (!array.items)
        return -1;
    return array.item_bytes == sizeof(int32_t) ? ((const int32_t *)array.items)[index]
                                               : ((const int64_t *)array.items)[index];
}

static MPI_Datatype type_at(struct mpi_array types, int index)
{
    if (!types.items)
        return MPI_DATATYPE_NULL;
    return types.is_fortran ? PMPI_Type_f2c(number_at(types, index))
                            : ((const MPI_Datatype *)types.items)[index];
}

static MPI_Request request_at(struct mpi_array requests, int index)
{
    if (!requests.items)
        return MPI_REQUEST_NULL;
    return requests.is_fortran ? PMPI_Request_f2c(number_at(requests, index))
                               : ((const MPI_Request *)requests.items)[index];
}

/* The type of nothing may be anything. */
WRAP_INLINE int64_t bytes_of(int64_t count, MPI_Datatype type)
{
    return count > 0 ? wrap_product(count, mpi_type_bytes(type)) : count;
}

/* False for MPI_PROC_NULL, which is negative. */
WRAP_INLINE bool is_peer(const struct mpi_members *members, int rank)
{
    return members && (unsigned)rank < (unsigned)members->peers;
}

struct wrap_message wrap_send(int64_t count, MPI_Datatype type, int rank, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    if (!is_peer(members, rank))
        return wrap_no_message();
    int32_t biased =
        order_load(&members->world_ranks[rank]) ?: wrap_learn_comm_rank(members, rank, comm);
    return wrap_message(biased - WRAP_RANK_BIAS, bytes_of(count, type));
}

struct wrap_message wrap_access(int64_t count, MPI_Datatype type, int rank, MPI_Win window)
{
    const struct mpi_members *members = mpi_window_members(window);

    if (!is_peer(members, rank))
        return wrap_no_message();
    int32_t biased =
        order_load(&members->world_ranks[rank]) ?: wrap_learn_window_rank(members, rank, window);
    return wrap_message(biased - WRAP_RANK_BIAS, bytes_of(count, type));
}

struct wrap_message wrap_block(int64_t count, MPI_Datatype type)
{
    return wrap_message(PHASOR_NO_PEER, bytes_of(count, type));
}

void wrap_remember(struct mpi_array request, struct wrap_message message)
{
    wrap_note_request(request_at(request, 0), message);
}

void wrap_forget(struct mpi_array request)
{
    wrap_remember(request, wrap_no_message());
}

struct wrap_message wrap_started(struct mpi_array requests, int index)
{
    const struct mpi_entry *entry =
        mpi_find(mpi_key(WRAP_KIND_REQUEST, request_at(requests, index)));

    return entry ? entry->message : wrap_no_message();
}

void wrap_start_all(int count, struct mpi_array requests)
{
    for (int index = 0; index < count; index++) {
        struct wrap_message message = wrap_started(requests, index);

        if (message.bytes >= 0)
            phasor_call_message(message.peer, message.bytes);
    }
}

#ifdef MPI_SESSION_NULL
void wrap_note_session(MPI_Session session)
{
    if (session != MPI_SESSION_NULL)
        order_store(&wrap_session, session);
}

void wrap_end_session(struct mpi_array session)
{
    if (!session.items)
        return;
    MPI_Session ending = session.is_fortran ? PMPI_Session_f2c(number_at(session, 0))
                                            : *(const MPI_Session *)session.items;

    order_replace(&wrap_session, &ending, (MPI_Session)0);
}
#endif

/* The first blocks of an array, but for those whose bit is set. Without types, each has that type.
 */
static struct wrap_message blocks(int count, uint64_t skipped, struct mpi_array counts,
                                  const struct mpi_array *types, MPI_Datatype type)
{
    int64_t total = 0;

    for (int index = 0; index < count; index++, skipped >>= 1) {
        int64_t amount = skipped & 1 ? 0 : number_at(counts, index);

        if (types && amount > 0)
            amount = bytes_of(amount, type_at(*types, index));
        if (amount < 0 || __builtin_add_overflow(total, amount, &total))
            return wrap_no_message();
    }
    return types ? wrap_message(PHASOR_NO_PEER, total) : wrap_block(total, type);
}

static bool is_root(const struct mpi_members *members, int root)
{
    return members && root == (members->is_inter ? MPI_ROOT : members->rank);
}

struct wrap_message wrap_broadcast(int64_t count, MPI_Datatype type, int root, MPI_Comm comm)
{
    return is_root(mpi_comm_members(comm), root) ? wrap_block(count, type) : wrap_no_message();
}

/* On an intercommunicator, the root's own group passes no rank, and gives nothing. */
struct wrap_message wrap_reduce(int64_t count, MPI_Datatype type, int root, MPI_Comm comm)
{
    return is_peer(mpi_comm_members(comm), root) ? wrap_block(count, type) : wrap_no_message();
}

struct wrap_message wrap_reduce_scatter(struct mpi_array counts, MPI_Datatype type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return members ? blocks(members->size, 0, counts, 0, type) : wrap_no_message();
}

struct wrap_message wrap_reduce_scatter_block(int64_t count, MPI_Datatype type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return members ? wrap_block(wrap_product(count, members->size), type) : wrap_no_message();
}

/* A rank that receives its own block may say MPI_IN_PLACE, and then anything about what it sends.
 * What it says about receiving is always valid, and as large. */
static bool gathers_own(const struct mpi_members *members, int root)
{
    return members && !members->is_inter && root == members->rank;
}

struct wrap_message wrap_gather(int64_t count, MPI_Datatype type, int64_t received,
                                MPI_Datatype received_type, int root, MPI_Comm comm)
{
    return gathers_own(mpi_comm_members(comm), root) ? wrap_block(received, received_type)
                                                     : wrap_reduce(count, type, root, comm);
}

struct wrap_message wrap_gatherv(int64_t count, MPI_Datatype type, struct mpi_array received,
                                 MPI_Datatype received_type, int root, MPI_Comm comm)
{
    return gathers_own(mpi_comm_members(comm), root)
               ? wrap_block(number_at(received, root), received_type)
               : wrap_reduce(count, type, root, comm);
}

struct wrap_message wrap_allgather(int64_t count, MPI_Datatype type, int64_t received,
                                   MPI_Datatype received_type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    if (!members)
        return wrap_no_message();
    return members->is_inter ? wrap_block(count, type) : wrap_block(received, received_type);
}

struct wrap_message wrap_allgatherv(int64_t count, MPI_Datatype type, struct mpi_array received,
                                    MPI_Datatype received_type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    if (!members)
        return wrap_no_message();
    return members->is_inter ? wrap_block(count, type)
                             : wrap_block(number_at(received, members->rank), received_type);
}

struct wrap_message wrap_scatter(int64_t count, MPI_Datatype type, int root, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return is_root(members, root) ? wrap_block(wrap_product(count, members->peers), type)
                                  : wrap_no_message();
}

struct wrap_message wrap_scatterv(struct mpi_array counts, MPI_Datatype type, int root,
                                  MPI_Comm comm)
{
    return is_root(mpi_comm_members(comm), root) ? wrap_alltoallv(counts, type, comm)
                                                 : wrap_no_message();
}

struct wrap_message wrap_alltoall(int64_t count, MPI_Datatype type, int64_t received,
                                  MPI_Datatype received_type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);
    int64_t each_bytes = wrap_allgather(count, type, received, received_type, comm).bytes;

    return wrap_message(PHASOR_NO_PEER, members ? wrap_product(each_bytes, members->peers) : -1);
}

struct wrap_message wrap_alltoallv(struct mpi_array counts, MPI_Datatype type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return members ? blocks(members->peers, 0, counts, 0, type) : wrap_no_message();
}

struct wrap_message wrap_alltoallw(struct mpi_array counts, struct mpi_array types, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return members ? blocks(members->peers, 0, counts, &types, MPI_DATATYPE_NULL)
                   : wrap_no_message();
}

static int present_neighbors(const struct mpi_members *members)
{
    return members ? members->neighbors - __builtin_popcountll(members->missing_neighbors) : 0;
}

struct wrap_message wrap_neighbor_allgather(int64_t count, MPI_Datatype type, MPI_Comm comm)
{
    return present_neighbors(mpi_comm_members(comm)) ? wrap_block(count, type) : wrap_no_message();
}

struct wrap_message wrap_neighbor_alltoall(int64_t count, MPI_Datatype type, MPI_Comm comm)
{
    int neighbors = present_neighbors(mpi_comm_members(comm));

    return neighbors ? wrap_block(wrap_product(count, neighbors), type) : wrap_no_message();
}

static struct wrap_message to_neighbors(struct mpi_array counts, const struct mpi_array *types,
                                        MPI_Datatype type, MPI_Comm comm)
{
    const struct mpi_members *members = mpi_comm_members(comm);

    return present_neighbors(members)
               ? blocks(members->neighbors, members->missing_neighbors, counts, types, type)
               : wrap_no_message();
}

struct wrap_message wrap_neighbor_alltoallv(struct mpi_array counts, MPI_Datatype type,
                                            MPI_Comm comm)
{
    return to_neighbors(counts, 0, type, comm);
}

struct wrap_message wrap_neighbor_alltoallw(struct mpi_array counts, struct mpi_array types,
                                            MPI_Comm comm)
{
    return to_neighbors(counts, &types, MPI_DATATYPE_NULL, comm);
}
