/* Opens a process's perf map and debug files, in its own mount namespace and as its owner. */
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "model/units.h"
#include "opener/identity.h"
#include "opener/operations.h"
#include "opener/proc_dir.h"

/* Two clocks' readings are compared, and a file system's is the coarser. */
#define START_SLACK_NS (NS_PER_S / 20)
#define FILE_SLACK_NS (2 * NS_PER_S)

struct wish {
    int root_fd;
    const char *path; /* from there */
    int flags;
    uint32_t owner;          /* or UID_UNKNOWN for any */
    int64_t written_from_ns; /* or 0 */
};

static int open_wished(const void *data)
{
    const struct wish *wish = data;
    g_auto(Descriptor) path_fd =
        or_errno(openat(wish->root_fd, wish->path, O_PATH | O_CLOEXEC | wish->flags));
    struct stat status;

    if (path_fd < 0)
        return path_fd;
    if (fstat(path_fd, &status) < 0)
        return -errno;
    if (wish->owner != UID_UNKNOWN && status.st_uid != wish->owner)
        return -EPERM;
    if (status.st_mtime < wish->written_from_ns / NS_PER_S)
        return -ESTALE;
    return descriptor_reopen_regular(path_fd, O_RDONLY);
}

static int open_as_owner(const struct proc_dir *dir, const struct identity *owner, struct wish wish)
{
    g_auto(Descriptor) root_fd = or_errno(openat(dir->fd, "root", O_PATH | O_CLOEXEC));

    wish.root_fd = root_fd;
    return root_fd < 0 ? root_fd : identity_act_as(owner, open_wished, &wish);
}

static int64_t start_ns_of(const struct proc_dir *dir)
{
    struct timespec up;
    int64_t now_ns = g_get_real_time() * NS_PER_US;

    clock_gettime(CLOCK_BOOTTIME, &up);
    return now_ns - up.tv_sec * NS_PER_S - up.tv_nsec +
           dir->stat.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

int operation_open_perf_map(const struct operation_context *context,
                            const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(gid_t));
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    struct proc_status owner = { 0 };
    char path[32];
    int result = proc_dir_open_with_owner(&dir, request->pid, &owner, groups);

    if (result < 0)
        return result;
    int64_t start_ns = start_ns_of(&dir);

    if (start_ns - START_SLACK_NS > (int64_t)request->start)
        return -ESRCH;
    snprintf(path, sizeof path, "tmp/perf-%u.map", owner.inner_pid);
    /* Nothing deletes these files, so an older one is that of an earlier process with this pid. */
    return open_as_owner(&dir, &(struct identity){ owner.uid, owner.gid, groups },
                         (struct wish){ .path = path,
                                        .flags = O_NOFOLLOW,
                                        .owner = owner.uid,
                                        .written_from_ns = start_ns - FILE_SLACK_NS });
}

struct search {
    uint64_t address;
    char *folder;
};

static bool search_folder(const struct proc_mapping *mapping, void *data)
{
    struct search *search = data;

    if (mapping->facts.end <= search->address)
        return true;
    if (mapping->facts.start <= search->address && mapping->is_executable &&
        *mapping->facts.path == '/')
        search->folder = g_path_get_dirname(mapping->facts.path);
    return false;
}

/* Beside a binary, the worker may name only a file in its folder or in .debug there. */
static bool is_allowed_name(const struct operation_request *request)
{
    const char *name = request->name;

    if (!memchr(name, '\0', sizeof request->name) || strstr(name, "../"))
        return false;
    return !request->start ||
           !strchr(name + (g_str_has_prefix(name, ".debug/") ? strlen(".debug/") : 0), '/');
}

int operation_open_debug_file(const struct operation_context *context,
                              const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(gid_t));
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    struct proc_status owner = { 0 };
    struct search search = { request->start };
    char magic[SELFMAG];
    int result = is_allowed_name(request)
                     ? proc_dir_open_with_owner(&dir, request->pid, &owner, groups)
                     : -EINVAL;

    if (result == 0 && search.address)
        result = proc_dir_visit_mappings(&dir, PROC_MAPS_MAX_BYTES, search_folder, &search);
    g_autofree char *folder = search.address ? search.folder : g_strdup(OPENER_DEBUG_DIR);

    if (result < 0 || !folder)
        return result ?: -ENOENT;
    g_autofree char *path = g_strconcat(".", folder, "/", request->name, NULL);
    g_auto(Descriptor) fd = open_as_owner(&dir, &(struct identity){ owner.uid, owner.gid, groups },
                                          (struct wish){ .path = path,
                                                         .flags = search.address ? O_NOFOLLOW : 0,
                                                         .owner = UID_UNKNOWN });

    if (fd >= 0 && (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0))
        return -ENOEXEC;
    return descriptor_steal(&fd);
}
