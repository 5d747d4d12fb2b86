/* Offers the shared memory to collectors. */
#include "announce.h"

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "endpoints.h"

static bool send_descriptor(int socket_fd, int memory_fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory_fd)] = { 0 };
    char byte = 0;
    struct iovec data = { .iov_base = &byte, .iov_len = 1 };
    struct msghdr message = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    struct cmsghdr *rights = (struct cmsghdr *)control;

    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof memory_fd);
    memcpy(CMSG_DATA(rights), &memory_fd, sizeof memory_fd);
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) == 1;
}

static bool peer_is_us_or_root(int socket_fd)
{
    struct ucred peer;
    socklen_t size_bytes = sizeof peer;

    return getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static bool offer(const struct sockaddr_un *address, size_t path_bytes, int memory_fd)
{
    /* Anyone can take a name in the abstract namespace. */
    bool needs_check = address->sun_path[0] == '\0';
    int socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (socket_fd < 0)
        return false;
    bool sent = connect(socket_fd, (const struct sockaddr *)address,
                        offsetof(struct sockaddr_un, sun_path) + path_bytes) == 0 &&
                (!needs_check || peer_is_us_or_root(socket_fd)) &&
                send_descriptor(socket_fd, memory_fd);
    close(socket_fd);
    return sent;
}

static bool offer_to_daemon(int memory_fd)
{
    static const char name[] = "/" AGENT_SOCKET_NAME;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const char *dir = endpoints_run_dir();
    size_t dir_bytes = strlen(dir);

    if (dir_bytes + sizeof name > sizeof address.sun_path)
        return false;
    memcpy(mempcpy(address.sun_path, dir, dir_bytes), name, sizeof name);
    return offer(&address, dir_bytes + sizeof name, memory_fd);
}

static bool offer_to_run(int memory_fd)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const char *name = secure_getenv(AGENT_RUN_SOCKET_VARIABLE);
    size_t name_bytes = name ? strlen(name) : 0;

    if (name_bytes == 0 || name_bytes >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path + 1, name, name_bytes);
    return offer(&address, 1 + name_bytes, memory_fd);
}

bool agent_announce(int memory_fd)
{
    bool run_took_it = offer_to_run(memory_fd);

    return offer_to_daemon(memory_fd) || run_took_it;
}
