#include "opener/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

#include "model/error.h"
#include "model/units.h"
#include "opener/channel.h"
#include "opener/descriptor.h"
#include "opener/helper.h"

/* A worker that takes longer to stop is killed. */
#define STOP_TIMEOUT_S 30

struct supervisor {
    struct operation_context context;
    Descriptor control_fd;
    pid_t worker; /* 0 once it has ended */
    int worker_status;
    bool is_stopping;
    pid_t helpers[SUPERVISOR_HELPERS_MAX];
    unsigned helper_count;
    uint64_t ended_helpers_cpu_ns;
};

static sigset_t handled_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGALRM);
    return signals;
}

void supervisor_block_signals(void)
{
    sigset_t signals = handled_signals();

    /* If whoever started us ignored it, children would leave no status. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static uint64_t process_cpu_ns(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0;
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static uint64_t total_cpu_ns(const struct supervisor *supervisor)
{
    uint64_t cpu_ns = process_cpu_ns(getpid()) + supervisor->ended_helpers_cpu_ns;

    for (unsigned i = 0; i < supervisor->helper_count; i++)
        cpu_ns += process_cpu_ns(supervisor->helpers[i]);
    return cpu_ns;
}

static void forget_helper(struct supervisor *supervisor, pid_t pid, int status, uint64_t cpu_ns)
{
    for (unsigned i = 0; i < supervisor->helper_count; i++) {
        if (supervisor->helpers[i] != pid)
            continue;
        supervisor->helpers[i] = supervisor->helpers[--supervisor->helper_count];
        supervisor->ended_helpers_cpu_ns += cpu_ns;
        if (WIFSIGNALED(status))
            fprintf(stderr, "phasord: helper %d ended: %s\n", pid,
                    WTERMSIG(status) == SIGALRM ? "a file or a process did not answer in time"
                                                : g_strsignal(WTERMSIG(status)));
        return;
    }
}

static void reap_children(struct supervisor *supervisor)
{
    for (;;) {
        siginfo_t ended = { 0 };
        uint64_t cpu_ns;
        int status = 0;

        /* A child's clock can be read until it is reaped. */
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || !ended.si_pid)
            return;
        cpu_ns = process_cpu_ns(ended.si_pid);
        waitpid(ended.si_pid, &status, 0);
        if (ended.si_pid == supervisor->worker) {
            supervisor->worker = 0;
            supervisor->worker_status = status;
        } else {
            forget_helper(supervisor, ended.si_pid, status, cpu_ns);
        }
    }
}

static int add_helper(struct supervisor *supervisor)
{
    int fd;

    if (supervisor->helper_count == SUPERVISOR_HELPERS_MAX)
        return -EAGAIN;
    fd = helper_start(&supervisor->context, &supervisor->helpers[supervisor->helper_count]);
    supervisor->helper_count += fd >= 0;
    return fd;
}

static void serve_control(struct supervisor *supervisor)
{
    int fd = supervisor->control_fd;
    uint8_t request = 0;
    int result = channel_receive_request(fd, &request, sizeof request, NULL);

    if (result == 0 && request == CONTROL_NEW_HELPER) {
        result = channel_send_reply(fd, add_helper(supervisor), true, NULL, 0);
    } else if (result == 0 && request == CONTROL_COST) {
        uint64_t cpu_ns = total_cpu_ns(supervisor);

        result = channel_send_reply(fd, 0, false, &cpu_ns, sizeof cpu_ns);
    } else if (result == 0 || result == -EINVAL) {
        result = channel_send_reply(fd, -EINVAL, false, NULL, 0);
    }
    if (result < 0)
        descriptor_clear(&supervisor->control_fd);
}

static void take_signal(struct supervisor *supervisor, int signal_fd)
{
    struct signalfd_siginfo info;

    if (read(signal_fd, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD) {
        reap_children(supervisor);
    } else if (info.ssi_signo == SIGALRM && supervisor->is_stopping) {
        fprintf(stderr, "phasord: the worker did not stop within %d s\n", STOP_TIMEOUT_S);
        kill(supervisor->worker, SIGKILL);
        /* FUSE can hold one of its threads even now, and it could then never be reaped. */
        supervisor->worker = 0;
        supervisor->worker_status = W_EXITCODE(0, SIGKILL);
    } else if ((info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT) &&
               !supervisor->is_stopping) {
        supervisor->is_stopping = true;
        kill(supervisor->worker, SIGTERM);
        alarm(STOP_TIMEOUT_S);
    }
}

bool supervisor_run(int control_fd, const char *sys_root, pid_t worker, int *worker_status,
                    GError **error)
{
    struct supervisor supervisor = { .control_fd = control_fd, .worker = worker };
    sigset_t signals = handled_signals();
    g_auto(Descriptor) signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

    /* A worker that leaves its replies unread must not hold up the signals. */
    if (signal_fd < 0 || fcntl(control_fd, F_SETFL, O_NONBLOCK) < 0) {
        error_set_errno(error, "cannot watch the worker");
        close(control_fd);
        return false;
    }
    operation_context_init(&supervisor.context, sys_root, false);
    while (supervisor.worker) {
        struct pollfd waits[] = { { .fd = signal_fd, .events = POLLIN },
                                  { .fd = supervisor.control_fd, .events = POLLIN } };

        if (poll(waits, G_N_ELEMENTS(waits), -1) <= 0)
            continue;
        if (waits[0].revents)
            take_signal(&supervisor, signal_fd);
        else
            serve_control(&supervisor);
    }
    operation_context_clear(&supervisor.context);
    descriptor_clear(&supervisor.control_fd);
    *worker_status = supervisor.worker_status;
    return true;
}
