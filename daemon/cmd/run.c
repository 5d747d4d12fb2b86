/* `phasor run`: the pipeline around one command and its children. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cmd/child.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/lending.h"
#include "cmd/output_name.h"
#include "cmd/pipeline.h"
#include "cmd/preload.h"
#include "cmd/summary.h"
#include "endpoints.h"
#include "opener/descriptor.h"

/* Listens under a name that the kernel picks, and tells the command's agents. */
static int listen_for_agents(GError **error)
{
    struct sockaddr_un address = { AF_UNIX };
    socklen_t size_bytes = sizeof address;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size_bytes) < 0) {
        error_set_errno(error, "cannot listen for agents");
        return -1;
    }
    setenv(AGENT_RUN_SOCKET_VARIABLE, address.sun_path + 1, true);
    return fd;
}

static bool create_output(const char *path, GError **error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 && errno == EEXIST)
        return error_set(error, ERROR_INVALID,
                         "%s exists, and is never overwritten; remove it, or give -o another name "
                         "(%%h, %%r and %%p stand for host, rank and pid)",
                         path);
    if (fd < 0)
        return error_set_errno(error, "cannot create %s", path);
    close(fd);
    return true;
}

static int profile(const struct settings *settings, const char *path, struct child *child,
                   int agent_fd, GError **error)
{
    /* Loaders that hang on a file may still refer to it when we return. */
    static struct pipeline pipeline;
    struct collector_setup setup = { .opener = opener_new_local(settings->sys_root),
                                     .lender = lending_borrow,
                                     .tree_pid = child->pid,
                                     .agent_fd = agent_fd,
                                     .wake_fd = child->signal_fd };
    g_autoptr(GError) failure = NULL;

    descriptor_raise_limit();
    if (!pipeline_start(&pipeline, settings, path, setup, error)) {
        child_abandon(child);
        unlink(path);
        return EXIT_OWN_FAILURE;
    }
    errno = child_start(child);
    if (errno) {
        int status = child_fail_to_run(settings->command[0], error);

        unlink(path);
        return status;
    }
    while (!child_poll(child))
        collector_run(pipeline.collector);
    if (!pipeline_finish(&pipeline, child->own_cpu_ns, child->tree_cpu_ns, &failure) ||
        !summary_print(path, stderr, &failure))
        console_print_error(failure);
    return child_end_alike(child);
}

int command_run(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(settings_clear))) struct settings settings = { 0 };
    g_autofree char *path = NULL;
    struct child child;
    int agent_fd;

    if (!settings_parse(&settings, SETTINGS_RUN, argc, argv, error))
        return EXIT_USAGE;
    g_set_prgname("phasor");
    descriptor_reserve_standard();
    if (settings.wrappers && !preload_prepare(settings.wrappers, settings.command, error))
        return EXIT_OWN_FAILURE;
    agent_fd = listen_for_agents(error);
    if (agent_fd < 0 || !child_prepare(&child, settings.command, error))
        return EXIT_OWN_FAILURE;
    path = output_name_expand(settings.output ? settings.output : OUTPUT_NAME_DEFAULT,
                              settings.node, output_name_own_rank(), child.pid, error);
    if (!path || !create_output(path, error)) {
        child_abandon(&child);
        return EXIT_OWN_FAILURE;
    }
    return profile(&settings, path, &child, agent_fd, error);
}
