#include "symbols/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "model/units.h"
#include "opener/descriptor.h"

/* Devices are not compared, nor an inode's upper half: overlayfs and btrfs report others to
 * stat() than to perf. */
static int keep_if_same(int fd, const struct mapping *mapping, struct stat *status)
{
    if (fd < 0)
        return -1;
    if (fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
        (uint32_t)status->st_ino == (uint32_t)mapping->inode)
        return fd;
    close(fd);
    return -1;
}

struct search {
    uint64_t address, start, end;
};

static void find_address(const struct mapping_facts *facts, void *data)
{
    struct search *search = data;

    if (facts->start <= search->address && search->address < facts->end) {
        search->start = facts->start;
        search->end = facts->end;
    }
}

static int open_in_process(struct opener *opener, const struct mapping *mapping, uint32_t pid,
                           uint64_t address)
{
    struct search search = { address };
    int fd = opener_open_mapped(opener, pid, mapping->start, mapping->end);

    /* The loader maps a library whole, and then puts other mappings over parts of it. */
    if (fd == -ENOENT && opener_list_mappings(opener, pid, find_address, &search) == 0 &&
        search.end)
        fd = opener_open_mapped(opener, pid, search.start, search.end);
    return fd;
}

/* In its own mount namespace, a process can map a file with any path and inode number. That must
 * not make us open the store, since closing it again would drop SQLite's locks. */
static bool may_be_our_data(const struct mapping *mapping, const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IXUSR | S_IROTH)) &&
           status->st_dev != mapping->device;
}

/* With our own rights, for a process that has gone or that we may not look into. */
static int open_by_path(const struct mapping *mapping, struct stat *status)
{
    int handle = keep_if_same(open(mapping->path, O_PATH | O_CLOEXEC), mapping, status), fd = -1;

    if (handle < 0)
        return -1;
    /* A file changed since may be another one, even with the same inode and, after `cp -p`, an
     * old mtime. A file server's clock may be ahead of ours, so the test is for times that have
     * passed. */
    int64_t changed_ns = status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;

    if ((changed_ns <= mapping->seen_ns || changed_ns > g_get_real_time() * NS_PER_US) &&
        !may_be_our_data(mapping, status))
        fd = descriptor_reopen_regular(handle, O_RDONLY);
    close(handle);
    return fd;
}

int mapped_file_open(struct opener *opener, const struct mapping *mapping, uint32_t pid,
                     uint64_t address, struct stat *status)
{
    int fd = keep_if_same(open_in_process(opener, mapping, pid, address), mapping, status);

    return fd >= 0 ? fd : open_by_path(mapping, status);
}
