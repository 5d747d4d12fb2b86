#include "cmd/witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/units.h"

/* A job manager signals a job's processes one by one. */
#define PATIENCE_NS (20 * NS_PER_MS)

static _Noreturn void testify(int fd, char **command)
{
    int number;

    /* So that `pkill` finds the witness by just the words that it finds the command by. */
    prctl(PR_SET_NAME, "signal-witness");
    memset(program_invocation_name, ' ', command[0] - program_invocation_name);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
        close(standard);
    while (read(fd, &number, sizeof number) == sizeof number) {
        sigset_t only;

        sigemptyset(&only);
        sigaddset(&only, number);
        bool has_got = sigtimedwait(&only, NULL, &(struct timespec){ 0, PATIENCE_NS }) == number;

        send(fd, &has_got, sizeof has_got, MSG_NOSIGNAL);
    }
    _exit(0);
}

int witness_start(char **command)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return -1;
    if (fork() == 0) {
        close(fds[0]);
        testify(fds[1], command);
    }
    close(fds[1]);
    return fds[0];
}

bool witness_also_got(int fd, int signal_number)
{
    bool has_got = false;

    return send(fd, &signal_number, sizeof signal_number, MSG_NOSIGNAL) > 0 &&
           read(fd, &has_got, sizeof has_got) > 0 && has_got;
}
