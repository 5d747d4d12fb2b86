/* Asks MPI about a handle when it is first used. An attribute on it then tells when it is freed,
 * by whichever language or library. */
#include "mpi_handles.h"

#include <errno.h>
#include <stdlib.h>

#define KEY_FREE 0
#define KEY_CLAIMED 7
/* A program may have more types than MPI has keyvals. The rest are asked about at each use. */
#define MOST_KEPT_TYPES 16384

/* A question about a bad handle would raise an error that the program's call might not, or raise it
 * twice. MPICH's handles are numbers that say in their top bits whether they are one, and of what.
 */
#ifdef MPICH_VERSION
#define IS_HANDLE(handle, null) ((unsigned)(handle) >> 30 && !(((handle) ^ (null)) & 0x3c000000))
#else
#define IS_HANDLE(handle, null) ((handle) && (handle) != (null))
#endif

struct mpi_entry *_Atomic wrap_buckets[1 << WRAP_BUCKET_BITS];
static _Atomic int kept_types;

static void restore_errno(const int *saved)
{
    errno = *saved;
}

#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int saved_errno = errno

static bool has_world(void)
{
    int has_begun = 0, has_ended = 1;

    return PMPI_Initialized(&has_begun) == MPI_SUCCESS && has_begun &&
           PMPI_Finalized(&has_ended) == MPI_SUCCESS && !has_ended;
}

#ifdef MPI_SESSION_NULL
_Atomic(MPI_Session) wrap_session;
#define OPEN_SESSION() order_load(&wrap_session)
#else
#define OPEN_SESSION() false
#endif

static int get_world(MPI_Group *world)
{
#ifdef MPI_SESSION_NULL
    if (!has_world())
        return PMPI_Group_from_session_pset(OPEN_SESSION(), "mpi://WORLD", world);
#endif
    return PMPI_Comm_group(MPI_COMM_WORLD, world);
}

/* Inside a call, MPI may hold its locks, and nothing is recorded anyway. */
static bool may_ask(void)
{
    return !phasor_call_is_open() && (OPEN_SESSION() || has_world());
}

/* An entry in the key's bucket that nobody finds until its key is published. */
static struct mpi_entry *claim(uint64_t key)
{
    struct mpi_entry *_Atomic *bucket = mpi_bucket(key);
    struct mpi_entry *entry;

    for (entry = order_observe(bucket); entry; entry = entry->next) {
        uint64_t expected = KEY_FREE;

        if (order_load(&entry->key) == KEY_FREE &&
            order_replace(&entry->key, &expected, KEY_CLAIMED))
            return entry;
    }
    entry = calloc(1, sizeof *entry);
    if (!entry)
        return NULL;
    order_store(&entry->key, KEY_CLAIMED);
    while (!order_replace(bucket, &entry->next, entry))
        continue;
    return entry;
}

static int drop_type(MPI_Datatype type, int keyval, void *value, void *unused)
{
    struct mpi_entry *entry = value;

    order_add_shared(&kept_types, -1);
    order_publish(&entry->key, KEY_FREE);
    return MPI_SUCCESS;
}

static int drop_members(struct mpi_entry *entry)
{
    free((void *)entry->members.world_ranks);
    order_publish(&entry->key, KEY_FREE);
    return MPI_SUCCESS;
}

static int drop_comm(MPI_Comm comm, int keyval, void *value, void *unused)
{
    return drop_members(value);
}

static int drop_window(MPI_Win window, int keyval, void *value, void *unused)
{
    return drop_members(value);
}

/* Publishes the entry until the handle is freed. Each has a keyval of its own, so that two threads
 * that learn one handle at once do not replace, and so delete, each other's. */
#define PUBLISH(Class, CLASS, handle, entry_key, entry, drop)                                      \
    ({                                                                                             \
        int keyval;                                                                                \
        bool is_set = false;                                                                       \
                                                                                                   \
        if (PMPI_##Class##_create_keyval(MPI_##CLASS##_NULL_COPY_FN, drop, &keyval, NULL) == 0) {  \
            is_set = PMPI_##Class##_set_attr(handle, keyval, entry) == MPI_SUCCESS;                \
            PMPI_##Class##_free_keyval(&keyval);                                                   \
        }                                                                                          \
        if (is_set)                                                                                \
            order_publish(&(entry)->key, entry_key);                                               \
        else                                                                                       \
            drop(handle, 0, entry, NULL);                                                          \
        is_set ? (entry) : NULL;                                                                   \
    })

int64_t wrap_learn_type(MPI_Datatype type)
{
    KEEP_ERRNO;
    uint64_t key = mpi_key(WRAP_KIND_TYPE, type);
    MPI_Count bytes;

    if (!IS_HANDLE(type, MPI_DATATYPE_NULL) || !may_ask() ||
        PMPI_Type_size_x(type, &bytes) != MPI_SUCCESS)
        return -1;
    struct mpi_entry *entry = order_load(&kept_types) < MOST_KEPT_TYPES ? claim(key) : NULL;
    if (entry) {
        order_add_shared(&kept_types, 1);
        entry->type_bytes = bytes;
        PUBLISH(Type, TYPE, type, key, entry, drop_type);
    }
    return bytes;
}

static struct mpi_entry *claim_members(uint64_t key, struct mpi_members members)
{
    members.world_ranks = calloc(members.peers, sizeof *members.world_ranks);
    struct mpi_entry *entry = members.world_ranks ? claim(key) : NULL;

    if (entry)
        entry->members = members;
    else
        free((void *)members.world_ranks);
    return entry;
}

static void count_neighbors(MPI_Comm comm, struct mpi_members *members)
{
    int topology = MPI_UNDEFINED, dimensions = 0, sources, is_weighted;

    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_GRAPH)
        PMPI_Graph_neighbors_count(comm, members->rank, &members->neighbors);
    else if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &sources, &members->neighbors, &is_weighted);
    else if (topology == MPI_CART)
        PMPI_Cartdim_get(comm, &dimensions);
    for (int dimension = 0; dimension < dimensions; dimension++) {
        int sides[2] = { 0, 0 };

        PMPI_Cart_shift(comm, dimension, 1, &sides[0], &sides[1]);
        for (int side = 0; side < 2; side++, members->neighbors++) {
            if (sides[side] == MPI_PROC_NULL && (unsigned)members->neighbors < 64)
                members->missing_neighbors |= UINT64_C(1) << members->neighbors;
        }
    }
}

struct mpi_entry *wrap_learn_comm(MPI_Comm comm)
{
    KEEP_ERRNO;
    uint64_t key = mpi_key(WRAP_KIND_COMM, comm);
    struct mpi_members members = { 0 };
    int is_inter;

    if (!IS_HANDLE(comm, MPI_COMM_NULL) || !may_ask() ||
        PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS)
        return NULL;
    PMPI_Comm_rank(comm, &members.rank);
    PMPI_Comm_size(comm, &members.size);
    members.peers = members.size;
    members.is_inter = is_inter;
    if (is_inter)
        PMPI_Comm_remote_size(comm, &members.peers);
    else
        count_neighbors(comm, &members);
    struct mpi_entry *entry = claim_members(key, members);
    return entry ? PUBLISH(Comm, COMM, comm, key, entry, drop_comm) : NULL;
}

struct mpi_entry *wrap_learn_window(MPI_Win window)
{
    KEEP_ERRNO;
    uint64_t key = mpi_key(WRAP_KIND_WINDOW, window);
    struct mpi_members members = { 0 };
    MPI_Group group;

    if (!IS_HANDLE(window, MPI_WIN_NULL) || !may_ask() ||
        PMPI_Win_get_group(window, &group) != MPI_SUCCESS)
        return NULL;
    PMPI_Group_size(group, &members.peers);
    PMPI_Group_free(&group);
    struct mpi_entry *entry = claim_members(key, members);
    return entry ? PUBLISH(Win, WIN, window, key, entry, drop_window) : NULL;
}

/* One rank at a time, because translating a whole group can take time by the square of its size.
 * Frees the group. */
static int32_t learn_rank(const struct mpi_members *members, int rank, MPI_Group group)
{
    MPI_Group world;
    int found = MPI_UNDEFINED;

    if (get_world(&world) == MPI_SUCCESS) {
        PMPI_Group_translate_ranks(group, 1, &rank, world, &found);
        PMPI_Group_free(&world);
    }
    PMPI_Group_free(&group);
    int32_t biased = (found == MPI_UNDEFINED ? PHASOR_NO_PEER : found) + WRAP_RANK_BIAS;
    order_store(&members->world_ranks[rank], biased);
    return biased;
}

int32_t wrap_learn_comm_rank(const struct mpi_members *members, int rank, MPI_Comm comm)
{
    KEEP_ERRNO;
    MPI_Group group;

    if (!may_ask() ||
        (members->is_inter ? PMPI_Comm_remote_group : PMPI_Comm_group)(comm, &group) != MPI_SUCCESS)
        return PHASOR_NO_PEER + WRAP_RANK_BIAS;
    return learn_rank(members, rank, group);
}

int32_t wrap_learn_window_rank(const struct mpi_members *members, int rank, MPI_Win window)
{
    KEEP_ERRNO;
    MPI_Group group;

    if (!may_ask() || PMPI_Win_get_group(window, &group) != MPI_SUCCESS)
        return PHASOR_NO_PEER + WRAP_RANK_BIAS;
    return learn_rank(members, rank, group);
}

/* Requests take no attributes. Making one overwrites what an earlier one with its handle left. */
void wrap_note_request(MPI_Request request, struct wrap_message message)
{
    KEEP_ERRNO;
    uint64_t key = mpi_key(WRAP_KIND_REQUEST, request);
    bool sends = message.bytes >= 0;
    struct mpi_entry *entry = mpi_find(key) ?: sends ? claim(key) : NULL;

    if (entry) {
        entry->message = message;
        order_publish(&entry->key, sends ? key : KEY_FREE);
    }
}
