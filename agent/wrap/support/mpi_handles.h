/* What is known about MPI's handles, in a table that any thread reads without a lock. */
#pragma once

#include "mpi_headers.h"
#include "wrap.h"

#pragma GCC visibility push(hidden)

#define WRAP_BUCKET_BITS 14

enum mpi_kind {
    WRAP_KIND_TYPE = 1,
    WRAP_KIND_COMM,
    WRAP_KIND_WINDOW,
    WRAP_KIND_REQUEST
};

/* The processes of a communicator or a window. */
struct mpi_members {
    int rank, size;
    int peers; /* how many a rank can name: the remote group of an intercommunicator */
    bool is_inter;
    int neighbors;
    uint64_t missing_neighbors;   /* a bit for each one beyond the edge of a grid */
    _Atomic int32_t *world_ranks; /* each plus WRAP_RANK_BIAS, and 0 until it is first used */
};

#define WRAP_RANK_BIAS (1 - PHASOR_NO_PEER)

/* An entry stays in its bucket for good, and is used again once its handle is freed. */
struct mpi_entry {
    _Atomic uint64_t key;
    struct mpi_entry *next;
    union {
        int64_t type_bytes;
        struct mpi_members members;
        struct wrap_message message; /* of a persistent request */
    };
};

extern struct mpi_entry *_Atomic wrap_buckets[1 << WRAP_BUCKET_BITS];

#define mpi_key(kind, handle) ((uint64_t)(uintptr_t)(handle) << 3 | (kind))

WRAP_INLINE struct mpi_entry *_Atomic *mpi_bucket(uint64_t key)
{
    return &wrap_buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - WRAP_BUCKET_BITS)];
}

WRAP_INLINE struct mpi_entry *mpi_find(uint64_t key)
{
    struct mpi_entry *entry = order_observe(mpi_bucket(key));

    while (entry && __builtin_expect(order_observe(&entry->key) != key, 0))
        entry = entry->next;
    return entry;
}

/* Each asks MPI and adds an entry, or returns -1 or NULL if the handle or the moment is wrong. */
__attribute__((cold)) int64_t wrap_learn_type(MPI_Datatype type);
__attribute__((cold)) struct mpi_entry *wrap_learn_comm(MPI_Comm comm);
__attribute__((cold)) struct mpi_entry *wrap_learn_window(MPI_Win window);

/* Each returns a member's rank in MPI_COMM_WORLD plus WRAP_RANK_BIAS, and notes it. */
__attribute__((cold)) int32_t wrap_learn_comm_rank(const struct mpi_members *members, int rank,
                                                   MPI_Comm comm);
__attribute__((cold)) int32_t wrap_learn_window_rank(const struct mpi_members *members, int rank,
                                                     MPI_Win window);

#ifdef MPI_SESSION_NULL
/* For a program that never calls MPI_Init, a session in use stands in for MPI_COMM_WORLD. */
extern _Atomic(MPI_Session) wrap_session;
#endif

void wrap_note_request(MPI_Request request, struct wrap_message message);

/* Negative if unknown. */
WRAP_INLINE int64_t mpi_type_bytes(MPI_Datatype type)
{
    const struct mpi_entry *entry = mpi_find(mpi_key(WRAP_KIND_TYPE, type));

    return entry ? entry->type_bytes : wrap_learn_type(type);
}

WRAP_INLINE const struct mpi_members *mpi_comm_members(MPI_Comm comm)
{
    const struct mpi_entry *entry =
        mpi_find(mpi_key(WRAP_KIND_COMM, comm)) ?: wrap_learn_comm(comm);

    return entry ? &entry->members : 0;
}

WRAP_INLINE const struct mpi_members *mpi_window_members(MPI_Win window)
{
    const struct mpi_entry *entry =
        mpi_find(mpi_key(WRAP_KIND_WINDOW, window)) ?: wrap_learn_window(window);

    return entry ? &entry->members : 0;
}

#pragma GCC visibility pop
