/* The daemon: takes what it needs as root, then splits into the opener and the worker. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "cmd/claim.h"
#include "cmd/commands.h"
#include "cmd/listeners.h"
#include "cmd/sandbox.h"
#include "cmd/worker.h"
#include "endpoints.h"
#include "model/error.h"
#include "opener/channel.h"
#include "opener/descriptor.h"
#include "opener/supervisor.h"

static int report(const GError *error, int exit_status)
{
    fprintf(stderr, "phasord: %s\n", error->message);
    return exit_status;
}

static void prepare_process(void)
{
    descriptor_reserve_standard();
    descriptor_raise_limit();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int work(struct worker_setup *setup, const struct account *account, int control_fd)
{
    g_autoptr(Opener) opener = opener_new_remote(control_fd);
    g_autoptr(GError) error = NULL;

    /* systemd names the opener here, but the worker is the one that can hang. */
    unsetenv("WATCHDOG_PID");
    setup->opener = opener;
    if (!sandbox_enter(&account->identity, setup->opener_pid, &error) || !worker_run(setup, &error))
        return report(error, EXIT_FAILURE);
    return EXIT_SUCCESS;
}

static bool split(const struct settings *settings, const struct account *account,
                  struct listeners *listeners, int *worker_status, GError **error)
{
    struct worker_setup setup = { .settings = settings,
                                  .api_fd = listeners->api_fd,
                                  .tcp_fd = listeners->tcp_fd,
                                  .tcp_address = listeners->tcp_address,
                                  .agent_fd = listeners->agent_fd,
                                  .opener_pid = getpid() };
    int control_fds[2];
    pid_t worker = channel_open_pair(control_fds) < 0 ? -1 : fork();

    if (worker < 0)
        return error_set_errno(error, "cannot start the worker");
    if (worker == 0) {
        close(control_fds[0]);
        exit(work(&setup, account, control_fds[1]));
    }
    close(control_fds[1]);
    listeners_close(listeners);
    return supervisor_run(control_fds[0], settings->sys_root, worker, worker_status, error);
}

static bool run(const struct settings *settings, int *worker_status, GError **error)
{
    /* Cleaned up from the last to the first, so the sockets go while the claims still hold. */
    g_auto(Account) account = { 0 };
    g_auto(Descriptor) store_claim = -1;
    g_auto(Descriptor) run_dir_claim = -1;
    g_auto(Listeners) listeners = LISTENERS_INIT;

    if (geteuid() != 0)
        return error_set(error, ERROR_DENIED,
                         "only root can watch every process; use sudo, or profile one command of "
                         "your own with `phasor run`");
    if (!account_choose(settings->user, &account, error))
        return false;
    run_dir_claim = claim_run_dir(endpoints_run_dir(), error);
    if (run_dir_claim < 0)
        return false;
    store_claim = claim_store(settings->db, &account, error);
    if (store_claim < 0)
        return false;
    supervisor_block_signals();
    if (!listeners_open(&listeners, endpoints_run_dir(), settings->listen, error))
        return false;
    return split(settings, &account, &listeners, worker_status, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    struct settings settings = { 0 };
    int worker_status = 0;
    bool ran;

    prepare_process();
    if (!settings_parse(&settings, SETTINGS_DAEMON, argc, argv, &error))
        return report(error, EXIT_USAGE);
    ran = run(&settings, &worker_status, &error);
    settings_clear(&settings);
    if (!ran)
        return report(error, EXIT_FAILURE);
    if (WIFEXITED(worker_status))
        return WEXITSTATUS(worker_status);
    fprintf(stderr, "phasord: the worker ended: %s\n", g_strsignal(WTERMSIG(worker_status)));
    return 128 + WTERMSIG(worker_status);
}
