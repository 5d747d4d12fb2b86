/* Bytes and peers of MPI calls. No function here reads an argument that MPI would ignore. */
#pragma once

#include "mpi_handles.h"

#pragma GCC visibility push(hidden)

#define WRAP_IS_OFF phasor_disabled_

/* Counts of any width, or handles of either language. */
struct mpi_array {
    const void *items;
    uint8_t item_bytes;
    bool is_fortran;
};

WRAP_INLINE struct mpi_array mpi_array(const void *items, uint8_t item_bytes, bool is_fortran)
{
    return (struct mpi_array){ items, item_bytes, is_fortran };
}

bool wrap_fortran_is_in_place(const void *buffer);

struct wrap_message wrap_send(int64_t count, MPI_Datatype type, int rank, MPI_Comm comm);
struct wrap_message wrap_access(int64_t count, MPI_Datatype type, int rank, MPI_Win window);
struct wrap_message wrap_block(int64_t count, MPI_Datatype type);

void wrap_remember(struct mpi_array request, struct wrap_message message);
void wrap_forget(struct mpi_array request);
struct wrap_message wrap_started(struct mpi_array requests, int index);
void wrap_start_all(int count, struct mpi_array requests);

#ifdef MPI_SESSION_NULL
void wrap_note_session(MPI_Session session);
void wrap_end_session(struct mpi_array session);
#endif

/* A collective's bytes are those that this rank puts in, its own share included. */
struct wrap_message wrap_broadcast(int64_t count, MPI_Datatype type, int root, MPI_Comm comm);
struct wrap_message wrap_reduce(int64_t count, MPI_Datatype type, int root, MPI_Comm comm);
struct wrap_message wrap_reduce_scatter(struct mpi_array counts, MPI_Datatype type, MPI_Comm comm);
struct wrap_message wrap_reduce_scatter_block(int64_t count, MPI_Datatype type, MPI_Comm comm);
struct wrap_message wrap_gather(int64_t count, MPI_Datatype type, int64_t received,
                                MPI_Datatype received_type, int root, MPI_Comm comm);
struct wrap_message wrap_gatherv(int64_t count, MPI_Datatype type, struct mpi_array received,
                                 MPI_Datatype received_type, int root, MPI_Comm comm);
struct wrap_message wrap_allgather(int64_t count, MPI_Datatype type, int64_t received,
                                   MPI_Datatype received_type, MPI_Comm comm);
struct wrap_message wrap_allgatherv(int64_t count, MPI_Datatype type, struct mpi_array received,
                                    MPI_Datatype received_type, MPI_Comm comm);
struct wrap_message wrap_scatter(int64_t count, MPI_Datatype type, int root, MPI_Comm comm);
struct wrap_message wrap_scatterv(struct mpi_array counts, MPI_Datatype type, int root,
                                  MPI_Comm comm);
struct wrap_message wrap_alltoall(int64_t count, MPI_Datatype type, int64_t received,
                                  MPI_Datatype received_type, MPI_Comm comm);
struct wrap_message wrap_alltoallv(struct mpi_array counts, MPI_Datatype type, MPI_Comm comm);
struct wrap_message wrap_alltoallw(struct mpi_array counts, struct mpi_array types, MPI_Comm comm);
struct wrap_message wrap_neighbor_allgather(int64_t count, MPI_Datatype type, MPI_Comm comm);
struct wrap_message wrap_neighbor_alltoall(int64_t count, MPI_Datatype type, MPI_Comm comm);
struct wrap_message wrap_neighbor_alltoallv(struct mpi_array counts, MPI_Datatype type,
                                            MPI_Comm comm);
struct wrap_message wrap_neighbor_alltoallw(struct mpi_array counts, struct mpi_array types,
                                            MPI_Comm comm);

#pragma GCC visibility pop
