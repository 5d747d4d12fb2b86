/* The messages between the worker and the opener's processes, over SOCK_SEQPACKET. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* What the worker asks of the supervisor, in one byte. A helper takes struct operation_request. */
enum control_request {
    CONTROL_NEW_HELPER, /* gives a channel */
    CONTROL_COST,       /* answers with uint64_t nanoseconds */
};

/* Each returns 0, or a negative errno: -EPIPE once the other end is closed. */
int channel_open_pair(int fds[2]);
int channel_send_request(int fd, const void *request, size_t size_bytes);
/* The same with a descriptor, unless that is negative. */
int channel_send_request_with(int fd, const void *request, size_t size_bytes, int passed_fd);
/* A message of another size gives -EINVAL. Its first descriptor goes to *passed_fd, unless that is
 * NULL, and the others are discarded. */
int channel_receive_request(int fd, void *request, size_t size_bytes, int *passed_fd);

/* result is a negative errno, or else 0, or with is_descriptor one that this call closes. */
int channel_send_reply(int fd, int result, bool is_descriptor, const void *answer,
                       size_t answer_bytes);
/* Gives the sender's result, or our copy of its descriptor, and appends its answer. */
int channel_receive_reply(int fd, int *result, GByteArray *answer);
