#include "cmd/listeners.h"

#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "cmd/claim.h"
#include "endpoints.h"
#include "model/error.h"
#include "opener/descriptor.h"

/* An agent does not wait, so a job's ranks all queue at once. The kernel lowers this to
 * net.core.somaxconn. */
#define BACKLOG 65535

typedef struct addrinfo AddressList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AddressList, freeaddrinfo)

static bool listen_in(const char *run_dir, const char *name, int type, int *fd, char **bound_path,
                      GError **error)
{
    g_autofree char *path = g_build_filename(run_dir, name, NULL);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    struct stat status;
    mode_t old_mask;
    bool bound;

    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return error_set(error, ERROR_INVALID,
                         "%s is too long for a socket's path; choose a shorter PHASOR_RUN_DIR",
                         path);
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(path);
    *fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    old_mask = umask(0111);
    bound = *fd >= 0 && bind(*fd, (struct sockaddr *)&address, sizeof address) == 0;
    umask(old_mask);
    if (!bound || listen(*fd, BACKLOG) < 0)
        return error_set_errno(error, "cannot listen on %s", path);
    *bound_path = g_steal_pointer(&path);
    return true;
}

static int listen_at(const struct addrinfo *address)
{
    g_auto(Descriptor) fd =
        socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unsigned waited_ms = 0;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0)
        return -errno;
    while (bind(fd, address->ai_addr, address->ai_addrlen) < 0) {
        if (errno != EADDRINUSE || !claim_wait(&waited_ms))
            return -errno;
    }
    return listen(fd, BACKLOG) < 0 ? -errno : descriptor_steal(&fd);
}

static char *bound_address(int fd)
{
    struct sockaddr_storage address = { 0 };
    socklen_t size_bytes = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getsockname(fd, (struct sockaddr *)&address, &size_bytes);
    getnameinfo((struct sockaddr *)&address, size_bytes, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return g_strdup_printf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static bool listen_on_tcp(struct listeners *listeners, const char *text, GError **error)
{
    static const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                                           .ai_socktype = SOCK_STREAM };
    const char *colon = strrchr(text, ':');
    bool in_brackets = *text == '[' && colon > text + 1 && colon[-1] == ']';
    g_autofree char *host = g_strndup(text + in_brackets, colon - text - 2 * in_brackets);
    g_autoptr(AddressList) addresses = NULL;
    int failure = getaddrinfo(*host ? host : NULL, colon + 1, &hints, &addresses);
    int fd = -EADDRNOTAVAIL;

    if (failure)
        return error_set(error, ERROR_INVALID, "cannot listen on %s: %s", text,
                         gai_strerror(failure));
    /* A name may also have an address of a family that this node lacks. */
    for (const struct addrinfo *address = addresses;
         address && (fd == -EADDRNOTAVAIL || fd == -EAFNOSUPPORT); address = address->ai_next)
        fd = listen_at(address);
    if (fd < 0) {
        errno = -fd;
        return error_set_errno(error, "cannot listen on %s", text);
    }
    listeners->tcp_fd = fd;
    listeners->tcp_address = bound_address(fd);
    return true;
}

bool listeners_open(struct listeners *listeners, const char *run_dir, const char *tcp_address,
                    GError **error)
{
    return (!tcp_address || listen_on_tcp(listeners, tcp_address, error)) &&
           listen_in(run_dir, AGENT_SOCKET_NAME, SOCK_SEQPACKET, &listeners->agent_fd,
                     &listeners->agent_path, error) &&
           listen_in(run_dir, API_SOCKET_NAME, SOCK_STREAM, &listeners->api_fd,
                     &listeners->api_path, error);
}

void listeners_close(struct listeners *listeners)
{
    descriptor_clear(&listeners->api_fd);
    descriptor_clear(&listeners->agent_fd);
    descriptor_clear(&listeners->tcp_fd);
}

static void remove_name(char *path)
{
    unlink(path);
    g_free(path);
}

void listeners_clear(struct listeners *listeners)
{
    listeners_close(listeners);
    g_clear_pointer(&listeners->api_path, remove_name);
    g_clear_pointer(&listeners->agent_path, remove_name);
    g_clear_pointer(&listeners->tcp_address, g_free);
}
