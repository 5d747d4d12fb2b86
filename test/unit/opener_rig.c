#include "opener_rig.h"

#include "unit.h"

#include <ftw.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opener/channel.h"
#include "opener/supervisor.h"

static int ready_fd;

static pid_t fork_mortal(void)
{
    pid_t pid = fork();

    assert_true(pid >= 0);
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

void rig_child_ready(void)
{
    close(ready_fd);
}

pid_t rig_child(void (*prepare)(void))
{
    int fds[2];
    pid_t pid;

    /* The child's end closes at exec too. */
    assert_int_equal(channel_open_pair(fds), 0);
    pid = fork_mortal();
    if (pid == 0) {
        ready_fd = fds[1];
        if (prepare)
            prepare();
        rig_child_ready();
        for (;;)
            pause();
    }
    close(fds[1]);
    assert_int_equal(read(fds[0], &(char){ 0 }, 1), 0);
    close(fds[0]);
    return pid;
}

void rig_child_become(uid_t uid)
{
    if (setgroups(1, &(gid_t){ uid + 1 }) < 0 || setgid(uid) < 0 || setuid(uid) < 0)
        _exit(1);
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void rig_end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

pid_t rig_last_child(pid_t parent)
{
    g_autoptr(Opener) opener = opener_new_local("/sys");
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    struct process_facts facts, last = { 0 };

    assert_int_equal(opener_list_processes(opener, pids), 0);
    for (guint i = 0; i < pids->len; i++) {
        if (opener_inspect(opener, g_array_index(pids, uint32_t, i), false, &facts) == 0 &&
            facts.parent_pid == (uint32_t)parent && facts.start_ticks >= last.start_ticks)
            last = facts;
    }
    return last.pid;
}

static struct rig *new_rig(void)
{
    struct rig *rig = g_new0(struct rig, 1);
    g_autofree char *zone = NULL, *meter = NULL;

    rig->sys_root = g_dir_make_tmp("phasor-test-XXXXXX", NULL);
    zone = g_build_filename(rig->sys_root, "class/powercap/intel-rapl:0", NULL);
    meter = g_build_filename(zone, "energy_uj", NULL);
    g_mkdir_with_parents(zone, 0700);
    assert_true(g_file_set_contents(meter, "42\n", -1, NULL));
    return rig;
}

int rig_start_local(void **state)
{
    struct rig *rig = *state = new_rig();

    rig->opener = opener_new_local(rig->sys_root);
    return 0;
}

int rig_start_remote(void **state)
{
    struct rig *rig = *state = new_rig();
    int fds[2], status;

    assert_int_equal(channel_open_pair(fds), 0);
    rig->supervisor = fork_mortal();
    if (rig->supervisor == 0) {
        /* The test makes the worker's calls, and this child stands in for its process. */
        pid_t worker;

        close(fds[1]);
        worker = rig_child(NULL);
        supervisor_block_signals();
        _exit(!supervisor_run(fds[0], rig->sys_root, worker, &status, NULL));
    }
    close(fds[0]);
    rig->control_fd = fds[1];
    rig->opener = opener_new_remote(fds[1]);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

int rig_stop(void **state)
{
    g_autofree struct rig *rig = *state;

    opener_free(rig->opener);
    if (rig->supervisor)
        rig_end_child(rig->supervisor);
    nftw(rig->sys_root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(rig->sys_root);
    return 0;
}
