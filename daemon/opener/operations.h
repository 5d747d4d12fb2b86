/* The opener's operations, which run the same way in a helper and in a local caller. */
#pragma once

#include "opener/opener.h"

enum operation {
    /* These return a descriptor. */
    OPERATION_OPEN_EVENT,
    OPERATION_OPEN_MAPPED,
    OPERATION_OPEN_AGENT,
    OPERATION_OPEN_METER,
    OPERATION_OPEN_KERNEL_SYMBOLS,
    OPERATION_OPEN_PERF_MAP,   /* start is the time */
    OPERATION_OPEN_DEBUG_FILE, /* start is the address */
    /* These return 0 and append to the answer. */
    OPERATION_INSPECT,         /* struct process_facts */
    OPERATION_INSPECT_DEEP,    /* the same */
    OPERATION_LIST_MAPPINGS,   /* for each, a struct mapping_facts and then its terminated path */
    OPERATION_LIST_PERF_USERS, /* struct perf_user, and then the cost as uint32_t */
    OPERATION_LIST_THREADS,    /* struct thread_ids */
    OPERATION_LIST_PROCESSES,  /* uint32_t */
    /* struct gpu_facts and then struct gpu_process; pid is the index, and start the time */
    OPERATION_READ_GPU,
    OPERATION_RELEASE_GPUS,
    OPERATION_KINDS,
};

/* The worker may put any bytes here. */
struct operation_request {
    uint32_t operation;
    uint32_t pid;
    uint64_t start, end;
    struct opener_event event;
    char name[512];
};

struct operation_context {
    char *sys_root;
    uint32_t flux_uid;
    bool is_local; /* the caller has these rights anyway */
};

void operation_context_init(struct operation_context *context, const char *sys_root, bool is_local);
void operation_context_clear(struct operation_context *context);

static inline bool operation_gives_descriptor(uint32_t operation)
{
    return operation < OPERATION_INSPECT;
}

/* These get a helper also from a local opener, and more time. */
static inline bool operation_uses_gpus(uint32_t operation)
{
    return operation == OPERATION_READ_GPU || operation == OPERATION_RELEASE_GPUS;
}

static inline unsigned operation_timeout_s(uint32_t operation)
{
    return operation_uses_gpus(operation) ? OPENER_GPU_TIMEOUT_S : OPENER_TIMEOUT_S;
}

/* All return a negative errno on failure: -EINVAL for a request that is not allowed. */
typedef int operation_function(const struct operation_context *context,
                               const struct operation_request *request, GByteArray *answer);

/* Runs the one that the request names. */
operation_function operation_perform;

operation_function operation_open_event, operation_list_perf_users;
operation_function operation_open_mapped, operation_open_agent;
operation_function operation_open_meter, operation_open_kernel_symbols;
operation_function operation_open_perf_map, operation_open_debug_file;
operation_function operation_inspect;
operation_function operation_list_mappings, operation_list_threads, operation_list_processes;
operation_function operation_read_gpu, operation_release_gpus;
