#include "cmd/sandbox.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/error.h"

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(cap_t, cap_free, NULL)
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(scmp_filter_ctx, seccomp_release, NULL)

/* A list of what is allowed would break with each site's NSS modules. These are the ways to start
 * a program or reach into another process, and the parts of the kernel that exploits favour. */
static const char denied_calls[] =
    "execve execveat fork vfork ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp "
    "unshare setns mount umount2 fsopen fsmount open_tree move_mount pivot_root chroot "
    "open_by_handle_at bpf perf_event_open userfaultfd io_uring_setup keyctl add_key request_key "
    "init_module finit_module delete_module kexec_load kexec_file_load personality modify_ldt "
    "vmsplice";

static bool become(const struct identity *user, GError **error)
{
    /* A container may withhold the capability. The rings then have an ordinary user's limit. */
    g_auto(cap_t) kept = cap_from_text("cap_ipc_lock=ep");
    g_auto(cap_t) none = cap_init();

    for (cap_value_t capability = 0; CAP_IS_SUPPORTED(capability); capability++) {
        if (capability != CAP_IPC_LOCK)
            cap_drop_bound(capability);
    }
    if (prctl(PR_SET_KEEPCAPS, 1) < 0 ||
        setgroups(user->groups->len, (const gid_t *)user->groups->data) < 0 ||
        setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0 ||
        (cap_set_proc(kept) < 0 && cap_set_proc(none) < 0) || prctl(PR_SET_DUMPABLE, 0) < 0)
        return error_set_errno(error, "cannot become user %u", user->uid);
    return true;
}

/* Denies the call where one of its int arguments, masked, has that value. */
static int deny_when(scmp_filter_ctx filter, int call, unsigned argument, uint32_t mask,
                     uint32_t value)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value));
}

/* An older libseccomp does not know the newest names. */
static int deny(scmp_filter_ctx filter, const char *name, int number)
{
    int call = seccomp_syscall_resolve_name(name);

    return call < 0 ? 0 : seccomp_rule_add(filter, SCMP_ACT_ERRNO(number), call, 0);
}

/* Loading the filter also sets no_new_privs. */
static bool restrict_calls(GError **error)
{
    g_auto(scmp_filter_ctx) filter = seccomp_init(SCMP_ACT_ALLOW);
    g_auto(GStrv) names = g_strsplit(denied_calls, " ", -1);
    int failure = filter ? 0 : -ENOMEM;

    for (char **name = names; *name && !failure; name++)
        failure = deny(filter, *name, EPERM);
    /* A filter cannot see clone3's flags. Told that it is missing, glibc uses clone. */
    failure = failure ?: deny(filter, "clone3", ENOSYS);
    failure = failure ?: deny_when(filter, SCMP_SYS(clone), 0, CLONE_THREAD, 0);
    failure = failure ?: deny_when(filter, SCMP_SYS(prctl), 0, UINT32_MAX, PR_SET_PDEATHSIG);
    /* In the foreground, the terminal is root's. */
    failure = failure ?: deny_when(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCSTI);
    failure = failure ?: deny_when(filter, SCMP_SYS(ioctl), 1, UINT32_MAX, TIOCLINUX);
    failure = failure ?: seccomp_load(filter);
    errno = -failure;
    return !failure || error_set_errno(error, "cannot restrict the worker's system calls");
}

bool sandbox_enter(const struct identity *user, pid_t parent, GError **error)
{
    umask(0077);
    if (!become(user, error))
        return false;
    /* A change of user would cancel this, so it comes after. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return error_set(error, ERROR_FAILED, "the opener has ended");
    return restrict_calls(error);
}
