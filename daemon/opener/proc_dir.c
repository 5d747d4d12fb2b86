#include "opener/proc_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "opener/opener.h"

#define STAT_MAX_BYTES 2048
/* Enough for 65,536 groups. */
#define STATUS_MAX_BYTES (1u << 20)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static int open_at(int dir_fd, const char *name, int flags)
{
    int fd = or_errno(openat(dir_fd, name, flags | O_CLOEXEC));

    return fd == -ENOENT ? -ESRCH : fd;
}

static int open_task(int dir_fd, const char *parent, uint32_t tid)
{
    char path[32];

    snprintf(path, sizeof path, "%s/%u", parent, tid);
    return open_at(dir_fd, path, O_PATH | O_DIRECTORY);
}

static int read_at(int dir_fd, const char *name, size_t max_bytes, GString *text)
{
    g_auto(Descriptor) fd = open_at(dir_fd, name, O_RDONLY);
    char chunk[16384];
    int got_bytes = sizeof chunk;

    g_string_truncate(text, 0);
    if (fd < 0)
        return fd;
    /* These files fill the buffer unless they end, which saves a last read of nothing. */
    while (got_bytes == sizeof chunk && text->len < max_bytes) {
        got_bytes = or_errno(read(fd, chunk, MIN(sizeof chunk, max_bytes - text->len)));
        if (got_bytes < 0)
            return got_bytes;
        g_string_append_len(text, chunk, got_bytes);
    }
    return 0;
}

static int read_stat(int dir_fd, struct proc_stat *stat)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int result = read_at(dir_fd, "stat", STAT_MAX_BYTES, text);

    return result < 0 || proc_parse_stat(text->str, stat) ? result : -EPROTO;
}

static int read_status(int dir_fd, struct proc_status *status, GArray *groups)
{
    g_autoptr(GString) text = g_string_new(NULL);
    int result = read_at(dir_fd, "status", STATUS_MAX_BYTES, text);

    return result < 0 || proc_parse_status(text->str, status, groups) ? result : -EPROTO;
}

static int check_alive(int dir_fd)
{
    struct proc_stat stat = { 0 };
    int result = read_stat(dir_fd, &stat);

    return stat.is_exiting ? -ESRCH : result;
}

static int list_numbers(int dir_fd, const char *name, GArray *numbers)
{
    g_auto(Descriptor) fd = open_at(dir_fd, name, O_RDONLY | O_DIRECTORY);
    g_autoptr(DIR) listing = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *entry;

    if (!listing)
        return fd < 0 ? fd : -errno;
    descriptor_steal(&fd);
    while ((entry = readdir(listing))) {
        uint32_t number = strtoul(entry->d_name, NULL, 10);

        if (number)
            g_array_append_val(numbers, number);
    }
    return 0;
}

/* /proc/TID has map_files, which task/TID lacks. */
static int open_live_thread(int leader_fd)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(uint32_t));
    int result = list_numbers(leader_fd, "task", tids);

    for (guint i = 0; i < tids->len; i++) {
        uint32_t tid = g_array_index(tids, uint32_t, i);
        g_auto(Descriptor) fd = open_task(AT_FDCWD, "/proc", tid);
        g_auto(Descriptor) still_ours = open_task(leader_fd, "task", tid);

        if (fd >= 0 && still_ours >= 0 && check_alive(fd) == 0)
            return descriptor_steal(&fd);
    }
    return result < 0 ? result : -ESRCH;
}

int proc_dir_open(struct proc_dir *dir, uint32_t pid)
{
    g_auto(Descriptor) leader_fd = open_task(AT_FDCWD, "/proc", pid);
    int result = leader_fd < 0 ? leader_fd : read_stat(leader_fd, &dir->stat);

    if (result < 0)
        return result;
    dir->pid = pid;
    if (!dir->stat.is_exiting) {
        dir->fd = descriptor_steal(&leader_fd);
        return 0;
    }
    if (dir->stat.threads <= 1)
        return -ESRCH;
    dir->stat.threads--;
    dir->fd = open_live_thread(leader_fd);
    return MIN(dir->fd, 0);
}

void proc_dir_close(struct proc_dir *dir)
{
    descriptor_clear(&dir->fd);
}

int proc_dir_check_alive(const struct proc_dir *dir)
{
    return check_alive(dir->fd);
}

int proc_dir_read(const struct proc_dir *dir, const char *name, size_t max_bytes, GString *text)
{
    return read_at(dir->fd, name, max_bytes, text);
}

int proc_dir_read_status(const struct proc_dir *dir, struct proc_status *status, GArray *groups)
{
    int result = read_status(dir->fd, status, groups);

    /* The pid may by now be the id of another process's thread. */
    return result == 0 && status->pid != dir->pid ? -ESRCH : result;
}

int proc_dir_open_with_owner(struct proc_dir *dir, uint32_t pid, struct proc_status *status,
                             GArray *groups)
{
    return proc_dir_open(dir, pid) ?: proc_dir_read_status(dir, status, groups);
}

int proc_dir_visit_mappings(const struct proc_dir *dir, size_t max_bytes,
                            bool (*visit)(const struct proc_mapping *mapping, void *data),
                            void *data)
{
    char buffer[16384];
    g_auto(Descriptor) fd = open_at(dir->fd, "maps", O_RDONLY);
    g_autoptr(FILE) maps = fd < 0 ? NULL : fdopen(fd, "r");
    g_autofree char *line = NULL;
    size_t room_bytes = 0, read_bytes = 0;

    if (!maps)
        return fd < 0 ? fd : -errno;
    descriptor_steal(&fd);
    setvbuf(maps, buffer, _IOFBF, sizeof buffer);
    while (read_bytes < max_bytes) {
        ssize_t line_bytes = getline(&line, &room_bytes, maps);
        struct proc_mapping mapping;

        if (line_bytes < 0)
            return feof(maps) ? 0 : -errno;
        read_bytes += line_bytes;
        if (proc_parse_mapping(line, &mapping) && !visit(&mapping, data))
            break;
    }
    return 0;
}

int proc_dir_list_threads(const struct proc_dir *dir, GArray *threads)
{
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(uint32_t));
    struct proc_status status = { 0 };
    int result = proc_dir_read_status(dir, &status, NULL);
    bool is_namespaced = status.is_namespaced;

    if (result == 0)
        result = list_numbers(dir->fd, "task", tids);
    for (guint i = 0; i < tids->len; i++) {
        uint32_t tid = g_array_index(tids, uint32_t, i);
        struct thread_ids ids = { .tid = tid, .inner_tid = tid };

        if (tid == dir->pid && dir->stat.is_exiting)
            continue;
        if (is_namespaced) {
            g_auto(Descriptor) fd = open_task(dir->fd, "task", tid);

            if (fd < 0 || read_status(fd, &status, NULL) < 0)
                continue;
            ids.inner_tid = status.inner_tid;
        }
        g_array_append_val(threads, ids);
    }
    return result;
}

int proc_list_processes(GArray *pids)
{
    return list_numbers(AT_FDCWD, "/proc", pids);
}
