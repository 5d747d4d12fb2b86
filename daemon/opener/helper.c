#include "opener/helper.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "opener/channel.h"
#include "opener/descriptor.h"

/* A helper that is stuck in the kernel must not keep the daemon's locks from its successor. */
static void close_all_but(int kept_fd)
{
    DIR *listing = opendir("/proc/self/fd");
    const struct dirent *entry;

    if (!listing)
        _exit(EXIT_FAILURE);
    while ((entry = readdir(listing))) {
        int fd = strtol(entry->d_name, NULL, 10);

        if (fd > STDERR_FILENO && fd != kept_fd && fd != dirfd(listing))
            close(fd);
    }
    closedir(listing);
}

/* They are the profiled command's, whose pipes must end when it does. */
static void leave_standard_files(void)
{
    int null_fd = open("/dev/null", O_RDWR);

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null_fd, fd);
}

static void let_alarm_kill(void)
{
    sigset_t signals;

    signal(SIGALRM, SIG_DFL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

static bool serve_request(const struct operation_context *context, int fd)
{
    g_autoptr(GByteArray) answer = g_byte_array_new();
    struct operation_request request = { 0 };
    Descriptor leader_fd = -1;
    int result = channel_receive_request(fd, &request, sizeof request, &leader_fd);

    if (result < 0 && result != -EINVAL)
        return false;
    alarm(operation_timeout_s(request.operation));
    request.event.leader_fd = MAX(leader_fd, 0);
    if (result == 0)
        result = operation_perform(context, &request, answer);
    descriptor_clear(&leader_fd);
    result = channel_send_reply(fd, result, operation_gives_descriptor(request.operation),
                                answer->data, answer->len);
    alarm(0);
    return result == 0;
}

G_GNUC_NORETURN static void serve(const struct operation_context *context, int fd, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, context->is_local ? "phasor-helper" : "phasord-helper");
    if (context->is_local)
        leave_standard_files();
    close_all_but(fd);
    let_alarm_kill();
    while (serve_request(context, fd))
        continue;
    _exit(EXIT_SUCCESS);
}

int helper_start(const struct operation_context *context, pid_t *pid)
{
    pid_t parent = getpid();
    int fds[2], result = channel_open_pair(fds);

    if (result < 0)
        return result;

    g_auto(Descriptor) worker_fd = fds[0];
    g_auto(Descriptor) helper_fd = fds[1];

    *pid = or_errno(fork());
    if (*pid == 0)
        serve(context, helper_fd, parent);
    return *pid < 0 ? *pid : descriptor_steal(&worker_fd);
}
