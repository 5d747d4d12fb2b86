/* A file descriptor that its scope closes: g_auto(Descriptor) fd = open(...). */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any negative value means none, so it may hold a negative errno. */
typedef int Descriptor;

static inline int descriptor_steal(Descriptor *fd)
{
    int stolen = *fd;

    *fd = -1;
    return stolen;
}

static inline void descriptor_clear(Descriptor *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Descriptor, descriptor_clear)

/* Turns a system call's -1 into a negative errno. */
static inline int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* Opening a device or a pipe has effects, so the type is checked on an O_PATH descriptor. */
static inline int descriptor_reopen_regular(int path_fd, int access_mode)
{
    struct stat status;
    char path[32];

    if (fstat(path_fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;
    snprintf(path, sizeof path, "/proc/self/fd/%d", path_fd);
    /* Without O_NONBLOCK, a lease on the file would hold the call up. */
    return or_errno(open(path, access_mode | O_NONBLOCK | O_CLOEXEC));
}

/* Otherwise a store could become standard error. A command still finds the closed ones closed. */
static inline void descriptor_reserve_standard(void)
{
    g_auto(Descriptor) fd = -1;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
}

/* A collector has a descriptor for each event on each CPU. */
static inline void descriptor_raise_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)
