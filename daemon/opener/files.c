/* Opens the few kinds of file that the worker may have but cannot open. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "opener/identity.h"
#include "opener/launch.h"
#include "opener/operations.h"
#include "opener/proc_dir.h"

struct reopening {
    int path_fd;
    int access_mode;
};

static int reopen(const void *data)
{
    const struct reopening *file = data;

    return descriptor_reopen_regular(file->path_fd, file->access_mode);
}

struct search {
    const struct operation_request *request;
    bool (*is_allowed)(const struct proc_mapping *mapping);
    int result;
};

static bool search_mapping(const struct proc_mapping *mapping, void *data)
{
    struct search *search = data;

    if (mapping->facts.start == search->request->start)
        search->result = search->is_allowed(mapping) ? 0 : -EINVAL;
    return mapping->facts.start < search->request->start;
}

static int open_mapping(const struct operation_request *request, int access_mode,
                        bool (*is_allowed)(const struct proc_mapping *mapping))
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(gid_t));
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    g_auto(Descriptor) path_fd = -1;
    struct search search = { .request = request,
                             .is_allowed = is_allowed,
                             .result = is_allowed ? -ENOENT : 0 };
    struct proc_status owner = { 0 };
    char name[64];
    int result;

    /* The owner comes first, so that running a setuid program meanwhile gains nothing. */
    result = proc_dir_open_with_owner(&dir, request->pid, &owner, groups);
    if (result < 0)
        return result;
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, request->start, request->end);
    path_fd = or_errno(openat(dir.fd, name, O_PATH | O_CLOEXEC));
    if (path_fd < 0)
        return path_fd;
    if (is_allowed)
        result = proc_dir_visit_mappings(&dir, PROC_MAPS_MAX_BYTES, search_mapping, &search);
    if (result < 0 || search.result < 0)
        return result < 0 ? result : search.result;
    return identity_act_as(&(struct identity){ owner.uid, owner.gid, groups }, reopen,
                           &(struct reopening){ path_fd, access_mode });
}

/* The worker has no use for the data that a process maps. */
static bool is_code(const struct proc_mapping *mapping)
{
    return mapping->is_executable;
}

int operation_open_mapped(const struct operation_context *context,
                          const struct operation_request *request, GByteArray *answer)
{
    /* A local caller could open it anyway, and listing the mappings takes a millisecond. */
    return open_mapping(request, O_RDONLY, context->is_local ? NULL : is_code);
}

static bool is_agent_memory(const struct proc_mapping *mapping)
{
    return launch_is_agent_memory(mapping->facts.path);
}

int operation_open_agent(const struct operation_context *context,
                         const struct operation_request *request, GByteArray *answer)
{
    g_auto(Descriptor) fd = open_mapping(request, O_RDWR, is_agent_memory);
    int seals;

    if (fd < 0)
        return fd;
    /* Any file can be given the name, but only a memfd can have this seal. */
    seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) ? descriptor_steal(&fd) : -EINVAL;
}

static bool is_meter_path(const char *path, size_t room_bytes)
{
    static const char pattern[] =
        "\\A(class/powercap/[a-z][a-z0-9:-]*/energy_uj"
        "|class/hwmon/hwmon[0-9]+/(device/)?(energy[0-9]+_input|power[0-9]+_(input|average))"
        "|cray/pm_counters/(([a-z]+[0-9]*_)?(energy|power)|freshness|startup))\\z";

    return memchr(path, '\0', room_bytes) && g_regex_match_simple(pattern, path, G_REGEX_RAW, 0);
}

int operation_open_meter(const struct operation_context *context,
                         const struct operation_request *request, GByteArray *answer)
{
    g_autofree char *path = NULL;
    g_auto(Descriptor) path_fd = -1;

    if (!is_meter_path(request->name, sizeof request->name))
        return -EINVAL;
    path = g_build_filename(context->sys_root, request->name, NULL);
    path_fd = or_errno(open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    return path_fd < 0 ? path_fd : descriptor_reopen_regular(path_fd, O_RDONLY);
}

int operation_open_kernel_symbols(const struct operation_context *context,
                                  const struct operation_request *request, GByteArray *answer)
{
    return or_errno(open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
}
