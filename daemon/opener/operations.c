#include "opener/operations.h"

#include <errno.h>
#include <pwd.h>

static operation_function *const operations[OPERATION_KINDS] = {
    [OPERATION_OPEN_EVENT] = operation_open_event,
    [OPERATION_OPEN_MAPPED] = operation_open_mapped,
    [OPERATION_OPEN_AGENT] = operation_open_agent,
    [OPERATION_OPEN_METER] = operation_open_meter,
    [OPERATION_OPEN_KERNEL_SYMBOLS] = operation_open_kernel_symbols,
    [OPERATION_OPEN_PERF_MAP] = operation_open_perf_map,
    [OPERATION_OPEN_DEBUG_FILE] = operation_open_debug_file,
    [OPERATION_INSPECT] = operation_inspect,
    [OPERATION_INSPECT_DEEP] = operation_inspect,
    [OPERATION_LIST_MAPPINGS] = operation_list_mappings,
    [OPERATION_LIST_PERF_USERS] = operation_list_perf_users,
    [OPERATION_LIST_THREADS] = operation_list_threads,
    [OPERATION_LIST_PROCESSES] = operation_list_processes,
    [OPERATION_READ_GPU] = operation_read_gpu,
    [OPERATION_RELEASE_GPUS] = operation_release_gpus,
};

void operation_context_init(struct operation_context *context, const char *sys_root, bool is_local)
{
    struct passwd entry, *flux = NULL;
    char strings[4096];

    getpwnam_r("flux", &entry, strings, sizeof strings, &flux);
    context->sys_root = g_strdup(sys_root);
    context->flux_uid = flux ? flux->pw_uid : UID_UNKNOWN;
    context->is_local = is_local;
}

void operation_context_clear(struct operation_context *context)
{
    g_clear_pointer(&context->sys_root, g_free);
}

int operation_perform(const struct operation_context *context,
                      const struct operation_request *request, GByteArray *answer)
{
    if (request->operation >= OPERATION_KINDS)
        return -EINVAL;
    return operations[request->operation](context, request, answer);
}
