#include "cmd/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/witness.h"
#include "collect/clocks.h"
#include "model/error.h"

/* All that would end us, but for our own faults. Stopping is left to the process group. */
static void fill_passed_signals(sigset_t *signals)
{
    static const int kept[] = { SIGSEGV, SIGBUS,  SIGILL,  SIGFPE,  SIGTRAP,
                                SIGSYS,  SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };

    sigfillset(signals);
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        sigdelset(signals, kept[i]);
}

static _Noreturn void wait_and_exec(int start_fd, char **command)
{
    int failure = 0;

    if (read(start_fd, &failure, 1) == 1) {
        execvp(command[0], command);
        failure = errno;
        send(start_fd, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_OWN_FAILURE);
}

bool child_prepare(struct child *child, char **command, GError **error)
{
    struct sigaction inherited;
    sigset_t signals, before;
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return error_set_errno(error, "cannot start %s", command[0]);
    fill_passed_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, &before);
    /* While SIGCHLD is ignored, a child leaves no status. */
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited);
    *child = (struct child){ .pid = fork(), .start_fd = fds[0] };
    if (child->pid == 0) {
        close(fds[0]);
        sigaction(SIGCHLD, &inherited, NULL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        wait_and_exec(fds[1], command);
    }
    if (child->pid < 0)
        return error_set_errno(error, "cannot start %s", command[0]);
    close(fds[1]);
    child->witness_fd = witness_start(command);
    child->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return true;
}

/* A pipe's other end must see the command close it, not wait for us. */
static void let_go_of(int fd)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null_fd >= 0 && null_fd != fd) {
        dup2(null_fd, fd);
        close(null_fd);
    }
}

int child_start(struct child *child)
{
    int failure = 0;

    send(child->start_fd, "", 1, MSG_NOSIGNAL);
    if (read(child->start_fd, &failure, sizeof failure) == sizeof failure) {
        child_abandon(child);
        return failure;
    }
    close(child->start_fd);
    let_go_of(STDIN_FILENO);
    let_go_of(STDOUT_FILENO);
    return 0;
}

int child_fail_to_run(const char *command, GError **error)
{
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;

    error_set_errno(error, "cannot run %s", command);
    return status;
}

void child_abandon(struct child *child)
{
    shutdown(child->start_fd, SHUT_RDWR);
    waitpid(child->pid, NULL, 0);
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_S + time.tv_usec * NS_PER_US;
}

static bool is_for_child(const struct child *child, const struct signalfd_siginfo *signal)
{
    pid_t sender = signal->ssi_code <= 0 ? (pid_t)signal->ssi_pid : 0;

    if (signal->ssi_signo == SIGCHLD || signal->ssi_signo == SIGXCPU || sender == getpid())
        return false;
    bool was_for_group = witness_also_got(child->witness_fd, signal->ssi_signo);

    return sender != child->pid && !(was_for_group && getpgid(child->pid) == getpgrp());
}

bool child_poll(struct child *child)
{
    struct signalfd_siginfo signal;
    siginfo_t exit = { 0 };
    struct rusage usage;

    while (read(child->signal_fd, &signal, sizeof signal) == sizeof signal) {
        if (is_for_child(child, &signal))
            kill(child->pid, signal.ssi_signo);
    }
    if (waitid(P_PID, child->pid, &exit, WEXITED | WNOHANG | WNOWAIT) < 0 || !exit.si_pid)
        return false;
    /* Its clock goes when it is reaped. */
    child->own_cpu_ns = clock_process_cpu_ns(child->pid);
    wait4(child->pid, &child->status, 0, &usage);
    child->tree_cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
    return true;
}

int child_end_alike(const struct child *child)
{
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status);
    int number = WTERMSIG(child->status);
    sigset_t only;

    /* Our core would replace the command's. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}
