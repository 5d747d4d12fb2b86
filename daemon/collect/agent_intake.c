#include "collect/agent_intake.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/each.h"
#include "model/units.h"

/* So that a flood of connections cannot keep the collector from its rings. */
#define ACCEPTS_PER_PASS 2048
#define WAITING_MAX 512
#define WAITING_NS (2 * NS_PER_S)
#define CLOSING_MAX 256
/* All that one message can carry: the kernel would close the surplus on our thread. */
#define DESCRIPTORS_MAX 253

struct connection {
    int fd;
    uint64_t since_ns;
};

struct agent_intake {
    int listen_fd;
    const struct agent_clock *clock;
    GArray *waiting; /* connections that have not sent yet */
    GThreadPool *closer;
};

static void close_errand(void *fd_plus_one, void *unused)
{
    close(GPOINTER_TO_INT(fd_plus_one) - 1);
}

struct agent_intake *agent_intake_new(int listen_fd, const struct agent_clock *clock)
{
    struct agent_intake *intake = g_new(struct agent_intake, 1);

    *intake = (struct agent_intake){
        listen_fd,
        clock,
        g_array_new(FALSE, FALSE, sizeof(struct connection)),
        g_thread_pool_new(close_errand, NULL, 8, FALSE, NULL),
    };
    return intake;
}

/* Closing a stranger's file can wait for its file system. */
static void close_elsewhere(struct agent_intake *intake, int fd)
{
    g_thread_pool_push(intake->closer, GINT_TO_POINTER(fd + 1), NULL);
}

static void take_descriptors(struct agent_intake *intake, const struct cmsghdr *part,
                             struct agent_hello *hello)
{
    size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, CMSG_DATA(part) + i * sizeof fd, sizeof fd);
        if (count == 1)
            hello->reader = agent_reader_new(fd, intake->clock, NULL);
        if (hello->reader)
            close(fd);
        else
            close_elsewhere(intake, fd);
    }
}

/* Returns false while the connection has sent nothing. */
static bool receive(struct agent_intake *intake, int fd, GArray *hellos)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
    char byte;
    struct iovec data = { &byte, 1 };
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control
    };
    struct ucred peer = { 0 };
    socklen_t peer_bytes = sizeof peer;
    const struct cmsghdr *part;

    if (recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return errno != EAGAIN;
    part = CMSG_FIRSTHDR(&message);
    if (part && part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
        struct agent_hello hello = { 0 };

        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes);
        hello.pid = peer.pid;
        hello.uid = peer.uid;
        take_descriptors(intake, part, &hello);
        g_array_append_val(hellos, hello);
    }
    return true;
}

/* Unread messages can hold descriptors too, even empty ones. With SO_PASSCRED every message has
 * control data, which tells it from the end of the stream. */
static void hang_up(struct agent_intake *intake, int fd)
{
    struct msghdr next = { 0 };
    int on = 1;

    if (shutdown(fd, SHUT_RD) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        recvmsg(fd, &next, MSG_PEEK | MSG_DONTWAIT) <= 0 && !(next.msg_flags & MSG_CTRUNC))
        close(fd);
    else
        close_elsewhere(intake, fd);
}

void agent_intake_free(struct agent_intake *intake)
{
    EACH (struct connection, connection, intake->waiting)
        hang_up(intake, connection->fd);
    g_thread_pool_free(intake->closer, FALSE, TRUE);
    g_array_unref(intake->waiting);
    close(intake->listen_fd);
    g_free(intake);
}

void agent_intake_take(struct agent_intake *intake, uint64_t now_ns, GArray *hellos)
{
    for (guint i = intake->waiting->len; i-- > 0;) {
        struct connection *connection = &g_array_index(intake->waiting, struct connection, i);

        if (receive(intake, connection->fd, hellos) || now_ns - connection->since_ns > WAITING_NS) {
            hang_up(intake, connection->fd);
            g_array_remove_index_fast(intake->waiting, i);
        }
    }
    /* Even to say that nobody is there, accept() makes a socket and frees it again. */
    if (poll(&(struct pollfd){ intake->listen_fd, POLLIN }, 1, 0) <= 0)
        return;
    for (int i = 0; i < ACCEPTS_PER_PASS; i++) {
        struct connection connection = { -1, now_ns };

        if (g_thread_pool_unprocessed(intake->closer) < CLOSING_MAX)
            connection.fd = accept4(intake->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection.fd < 0)
            return;
        if (receive(intake, connection.fd, hellos) || intake->waiting->len >= WAITING_MAX)
            hang_up(intake, connection.fd);
        else
            g_array_append_val(intake->waiting, connection);
    }
}
