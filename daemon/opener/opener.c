/* Turns each call into a request, which it performs itself or sends to its helper. */
#include "opener/opener.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "opener/channel.h"
#include "opener/descriptor.h"
#include "opener/helper.h"

/* What an opener shares with its clones. */
struct origin {
    int references;
    struct operation_context context; /* of a local one */
    Descriptor control_fd;            /* of a remote one */
    GMutex control_lock;
};

struct opener {
    struct origin *origin;
    Descriptor helper_fd; /* none until a remote call needs it */
    pid_t own_helper;     /* of a local one, or 0 */
};

static struct opener *new_opener(struct origin *origin)
{
    struct opener *opener = g_new(struct opener, 1);

    g_atomic_int_inc(&origin->references);
    *opener = (struct opener){ .origin = origin, .helper_fd = -1 };
    return opener;
}

struct opener *opener_new_remote(int control_fd)
{
    struct origin *origin = g_new0(struct origin, 1);

    origin->control_fd = control_fd;
    g_mutex_init(&origin->control_lock);
    return new_opener(origin);
}

struct opener *opener_new_local(const char *sys_root)
{
    struct opener *opener = opener_new_remote(-1);

    operation_context_init(&opener->origin->context, sys_root, true);
    return opener;
}

struct opener *opener_clone(const struct opener *opener)
{
    return new_opener(opener->origin);
}

void opener_free(struct opener *opener)
{
    if (!opener)
        return;
    if (g_atomic_int_dec_and_test(&opener->origin->references)) {
        operation_context_clear(&opener->origin->context);
        descriptor_clear(&opener->origin->control_fd);
        g_mutex_clear(&opener->origin->control_lock);
        g_free(opener->origin);
    }
    descriptor_clear(&opener->helper_fd);
    g_free(opener);
}

static int ask_supervisor(struct origin *origin, uint8_t request, GByteArray *answer)
{
    int result = 0, failure;

    g_mutex_lock(&origin->control_lock);
    failure = channel_send_request(origin->control_fd, &request, sizeof request);
    if (!failure)
        failure = channel_receive_reply(origin->control_fd, &result, answer);
    g_mutex_unlock(&origin->control_lock);
    return failure ?: result;
}

static int start_helper(struct opener *opener, GByteArray *answer)
{
    if (!opener->origin->context.is_local)
        return ask_supervisor(opener->origin, CONTROL_NEW_HELPER, answer);
    if (opener->own_helper > 0)
        waitpid(opener->own_helper, NULL, WNOHANG);
    return helper_start(&opener->origin->context, &opener->own_helper);
}

static int send_to_helper(struct opener *opener, const struct operation_request *request,
                          GByteArray *answer)
{
    /* The helper's alarm comes first, but FUSE can hold even a process that was killed. */
    struct timeval patience = { .tv_sec = operation_timeout_s(request->operation) + 1 };
    int passed_fd = request->event.leader_fd ?: -1;

    if (opener->helper_fd >= 0 &&
        channel_send_request_with(opener->helper_fd, request, sizeof *request, passed_fd) == 0)
        return 0;
    descriptor_clear(&opener->helper_fd);
    opener->helper_fd = start_helper(opener, answer);
    if (opener->helper_fd < 0)
        return opener->helper_fd;
    setsockopt(opener->helper_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return channel_send_request_with(opener->helper_fd, request, sizeof *request, passed_fd);
}

static int call(struct opener *opener, const struct operation_request *request, GByteArray *answer)
{
    int result;

    if (opener->origin->context.is_local && !operation_uses_gpus(request->operation))
        return operation_perform(&opener->origin->context, request, answer);
    result = send_to_helper(opener, request, answer);
    if (result == 0 && channel_receive_reply(opener->helper_fd, &result, answer) < 0) {
        descriptor_clear(&opener->helper_fd);
        return -ETIMEDOUT;
    }
    return result;
}

static int call_for_descriptor(struct opener *opener, const struct operation_request *request)
{
    g_autoptr(GByteArray) answer = g_byte_array_new();

    return call(opener, request, answer);
}

static int call_for_elements(struct opener *opener, enum operation operation, uint32_t pid,
                             GArray *elements)
{
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result =
        call(opener, &(struct operation_request){ .operation = operation, .pid = pid }, answer);

    if (result == 0)
        g_array_append_vals(elements, answer->data,
                            answer->len / g_array_get_element_size(elements));
    return result;
}

int opener_cost(struct opener *opener, uint64_t *cpu_ns)
{
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result;

    *cpu_ns = 0;
    if (opener->origin->context.is_local)
        return 0;
    result = ask_supervisor(opener->origin, CONTROL_COST, answer);
    if (result == 0)
        memcpy(cpu_ns, answer->data, sizeof *cpu_ns);
    return result;
}

int opener_open_event(struct opener *opener, const struct opener_event *event)
{
    struct operation_request request = { .operation = OPERATION_OPEN_EVENT, .event = *event };

    return call_for_descriptor(opener, &request);
}

int opener_open_mapped(struct opener *opener, uint32_t pid, uint64_t start, uint64_t end)
{
    struct operation_request request = {
        .operation = OPERATION_OPEN_MAPPED, .pid = pid, .start = start, .end = end
    };

    return call_for_descriptor(opener, &request);
}

int opener_open_agent(struct opener *opener, uint32_t pid, uint64_t start, uint64_t end)
{
    struct operation_request request = {
        .operation = OPERATION_OPEN_AGENT, .pid = pid, .start = start, .end = end
    };

    return call_for_descriptor(opener, &request);
}

int opener_open_meter(struct opener *opener, const char *path)
{
    struct operation_request request = { .operation = OPERATION_OPEN_METER };

    if (g_strlcpy(request.name, path, sizeof request.name) >= sizeof request.name)
        return -EINVAL;
    return call_for_descriptor(opener, &request);
}

int opener_open_kernel_symbols(struct opener *opener)
{
    struct operation_request request = { .operation = OPERATION_OPEN_KERNEL_SYMBOLS };

    return call_for_descriptor(opener, &request);
}

int opener_open_perf_map(struct opener *opener, uint32_t pid, int64_t started_by_ns)
{
    struct operation_request request = { .operation = OPERATION_OPEN_PERF_MAP,
                                         .pid = pid,
                                         .start = started_by_ns };

    return call_for_descriptor(opener, &request);
}

int opener_open_debug_file(struct opener *opener, uint32_t pid, uint64_t address, const char *name)
{
    struct operation_request request = { .operation = OPERATION_OPEN_DEBUG_FILE,
                                         .pid = pid,
                                         .start = address };

    if (g_strlcpy(request.name, name, sizeof request.name) >= sizeof request.name)
        return -EINVAL;
    return call_for_descriptor(opener, &request);
}

int opener_inspect(struct opener *opener, uint32_t pid, bool deep, struct process_facts *facts)
{
    struct operation_request request = { .operation =
                                             deep ? OPERATION_INSPECT_DEEP : OPERATION_INSPECT,
                                         .pid = pid };
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result = call(opener, &request, answer);

    if (result == 0)
        memcpy(facts, answer->data, sizeof *facts);
    return result;
}

int opener_list_mappings(struct opener *opener, uint32_t pid,
                         void (*found)(const struct mapping_facts *mapping, void *data), void *data)
{
    struct operation_request request = { .operation = OPERATION_LIST_MAPPINGS, .pid = pid };
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result = call(opener, &request, answer);

    for (size_t at = 0; result == 0 && at < answer->len;) {
        struct mapping_facts mapping;

        memcpy(&mapping, answer->data + at, sizeof mapping);
        mapping.path = (const char *)answer->data + at + sizeof mapping;
        at += sizeof mapping + strlen(mapping.path) + 1;
        found(&mapping, data);
    }
    return result;
}

int opener_list_threads(struct opener *opener, uint32_t pid, GArray *threads)
{
    return call_for_elements(opener, OPERATION_LIST_THREADS, pid, threads);
}

int opener_list_processes(struct opener *opener, GArray *pids)
{
    return call_for_elements(opener, OPERATION_LIST_PROCESSES, 0, pids);
}

int opener_read_gpu(struct opener *opener, uint32_t index, uint64_t since_us,
                    struct gpu_facts *facts, GArray *processes)
{
    struct operation_request request = { .operation = OPERATION_READ_GPU,
                                         .pid = index,
                                         .start = since_us };
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result = call(opener, &request, answer);

    if (result < 0)
        return result;
    memcpy(facts, answer->data, sizeof *facts);
    g_array_append_vals(processes, answer->data + sizeof *facts,
                        (answer->len - sizeof *facts) / sizeof(struct gpu_process));
    return 0;
}

void opener_release_gpus(struct opener *opener)
{
    char end;

    if (opener->helper_fd >= 0)
        call_for_descriptor(opener, &(struct operation_request){ OPERATION_RELEASE_GPUS });
    /* Its end of the channel closes with its other files. */
    if (opener->helper_fd >= 0 && shutdown(opener->helper_fd, SHUT_WR) == 0)
        recv(opener->helper_fd, &end, sizeof end, 0);
    descriptor_clear(&opener->helper_fd);
}

int opener_list_perf_users(struct opener *opener, uint32_t pid, GArray *users)
{
    struct operation_request request = { .operation = OPERATION_LIST_PERF_USERS, .pid = pid };
    g_autoptr(GByteArray) answer = g_byte_array_new();
    int result = call(opener, &request, answer);
    uint32_t links;

    if (result < 0)
        return result;
    g_array_append_vals(users, answer->data, answer->len / sizeof(struct perf_user));
    memcpy(&links, answer->data + answer->len - sizeof links, sizeof links);
    return MIN(links, G_MAXINT);
}
