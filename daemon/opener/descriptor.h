/* A file descriptor that its scope closes: g_auto(Descriptor) fd = open(...). */
#pragma once

#include <errno.h>
#include <glib.h>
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
