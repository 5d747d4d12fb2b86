#include "opener/channel.h"

#include <string.h>
#include <sys/socket.h>

#include "opener/descriptor.h"

/* A message must fit in the socket's buffer, so a long answer takes several. */
#define PART_MAX_BYTES 16384

/* Each message of a reply starts with this, and a part of the answer follows. */
struct reply_header {
    int32_t result;
    uint32_t is_last;
};

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* The size of a message that was sent or received, or a negative errno. None is empty. */
static int transferred(ssize_t size_bytes)
{
    return size_bytes == 0 || (size_bytes < 0 && errno == ECONNRESET) ? -EPIPE
                                                                      : or_errno(size_bytes);
}

int channel_open_pair(int fds[2])
{
    return or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds));
}

static int send_pieces(int fd, struct iovec *pieces, size_t count, int passed_fd)
{
    struct msghdr message = { .msg_iov = pieces, .msg_iovlen = count };
    union descriptor_space space = { .bytes = { 0 } };

    if (passed_fd >= 0) {
        space.header.cmsg_len = CMSG_LEN(sizeof passed_fd);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &passed_fd, sizeof passed_fd);
        message.msg_control = &space;
        message.msg_controllen = sizeof space;
    }
    return transferred(TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL)));
}

int channel_send_request_with(int fd, const void *request, size_t size_bytes, int passed_fd)
{
    int sent = send_pieces(fd, &(struct iovec){ (void *)request, size_bytes }, 1, passed_fd);

    return MIN(sent, 0);
}

int channel_send_request(int fd, const void *request, size_t size_bytes)
{
    return channel_send_request_with(fd, request, size_bytes, -1);
}

int channel_receive_request(int fd, void *request, size_t size_bytes, int *passed_fd)
{
    union descriptor_space space;
    /* The padding of CMSG_SPACE would hold a second descriptor. */
    struct msghdr message = { .msg_iov = &(struct iovec){ request, size_bytes },
                              .msg_iovlen = 1,
                              .msg_control = &space,
                              .msg_controllen = passed_fd ? CMSG_LEN(sizeof(int)) : 0 };
    int got = transferred(TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC)));

    if (got < 0)
        return got;
    if (passed_fd && CMSG_FIRSTHDR(&message))
        memcpy(passed_fd, CMSG_DATA(&space.header), sizeof *passed_fd);
    return (size_t)got == size_bytes ? 0 : -EINVAL;
}

static int send_part(int fd, struct reply_header header, int passed_fd, const void *part,
                     size_t part_bytes)
{
    struct iovec pieces[] = { { &header, sizeof header }, { (void *)part, part_bytes } };

    return send_pieces(fd, pieces, G_N_ELEMENTS(pieces), passed_fd);
}

int channel_send_reply(int fd, int result, bool is_descriptor, const void *answer,
                       size_t answer_bytes)
{
    g_auto(Descriptor) passed_fd = is_descriptor ? result : -1;
    struct reply_header header = { .result = MIN(result, 0) };
    const char *rest = answer;
    int sent;

    if (result < 0)
        answer_bytes = 0;
    for (; answer_bytes > PART_MAX_BYTES; answer_bytes -= PART_MAX_BYTES, rest += PART_MAX_BYTES) {
        sent = send_part(fd, header, -1, rest, PART_MAX_BYTES);
        if (sent < 0)
            return sent;
    }
    header.is_last = true;
    sent = send_part(fd, header, passed_fd, rest, answer_bytes);
    return MIN(sent, 0);
}

int channel_receive_reply(int fd, int *result, GByteArray *answer)
{
    struct reply_header header = { 0 };
    guint8 part[PART_MAX_BYTES];

    while (!header.is_last) {
        struct iovec pieces[] = { { &header, sizeof header }, { part, sizeof part } };
        union descriptor_space space;
        struct msghdr message = { .msg_iov = pieces,
                                  .msg_iovlen = G_N_ELEMENTS(pieces),
                                  .msg_control = &space,
                                  .msg_controllen = sizeof space };
        int got = transferred(TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC)));

        if (got < (int)sizeof header)
            return got < 0 ? got : -EPROTO;
        g_byte_array_append(answer, part, got - sizeof header);
        *result = header.result;
        if (message.msg_flags & MSG_CTRUNC)
            *result = -EMFILE;
        else if (CMSG_FIRSTHDR(&message))
            memcpy(result, CMSG_DATA(&space.header), sizeof *result);
    }
    return 0;
}
