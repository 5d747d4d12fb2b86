#include "unit.h"

#include <errno.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cmd/claim.h"
#include "cmd/sandbox.h"
#include "opener_rig.h"

#define NFS_MOUNT "/proc/imagined-mount"

/* Replaces the C library's, since a test cannot mount NFS. Nothing can be made below /proc. */
int statfs(const char *path, struct statfs *system)
{
    *system = (struct statfs){ .f_type = NFS_SUPER_MAGIC };
    errno = ENOENT;
    return strcmp(path, NFS_MOUNT) != 0 ? -1 : 0;
}

static void test_new_store_below_a_network_mount_is_refused(void **state)
{
    g_autoptr(GError) error = NULL;

    assert_int_equal(claim_store(NFS_MOUNT "/new/phasor.db", &(struct account){ 0 }, &error), -1);
    assert_contains(error->message, "would be on NFS");
}

static void *echo(void *data)
{
    return data;
}

static bool is_denied(long result)
{
    return result < 0 && errno == EPERM;
}

/* Returns the number of the first expectation that fails, or 0. */
static int try_sandbox(pid_t parent)
{
    struct identity user = { 54321, 54321, g_array_new(false, false, sizeof(gid_t)) };
    clockid_t clock;

    if (!sandbox_enter(&user, parent, NULL))
        return 1;

    const bool expectations[] = {
        g_thread_join(g_thread_new("test", echo, &user)) == &user,
        getpwuid(0) != NULL,
        clock_getcpuclockid(parent, &clock) == 0 && !clock_gettime(clock, &(struct timespec){ 0 }),
        is_denied(execl("/bin/false", "false", NULL)),
        is_denied(fork()),
        is_denied(ptrace(PTRACE_TRACEME, 0, NULL, NULL)),
        is_denied(unshare(CLONE_FILES)),
        is_denied(prctl(PR_SET_PDEATHSIG, 0)),
        is_denied(ioctl(-1, TIOCSTI, "")),
        is_denied(setuid(0)),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(expectations); i++) {
        if (!expectations[i])
            return 2 + i;
    }
    return 0;
}

static void test_sandbox_allows_threads_and_denies_programs(void **state)
{
    skip_unless_root();

    pid_t parent = getpid(), child = fork();
    int status;

    if (child == 0)
        _exit(try_sandbox(parent));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_new_store_below_a_network_mount_is_refused),
        cmocka_unit_test(test_sandbox_allows_threads_and_denies_programs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
