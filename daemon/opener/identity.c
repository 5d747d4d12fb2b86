#include "opener/identity.h"

#include <stdbool.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "opener/descriptor.h"

static bool become(const struct identity *user)
{
    int death_signal = 0;

    /* glibc's setgroups() would change every thread. */
    if (syscall(SYS_setgroups, user->groups->len, user->groups->data) < 0)
        return false;
    /* A change of ids cancels the signal that the parent's death sends. */
    prctl(PR_GET_PDEATHSIG, &death_signal);
    setfsgid(user->gid);
    setfsuid(user->uid);
    prctl(PR_SET_PDEATHSIG, death_signal);
    /* These report no errors, but an invalid id returns the current one. */
    return (gid_t)setfsgid(-1) == user->gid && (uid_t)setfsuid(-1) == user->uid;
}

static GArray *own_groups(void)
{
    GArray *groups = g_array_new(false, false, sizeof(gid_t));

    g_array_set_size(groups, getgroups(0, NULL));
    g_array_set_size(groups, getgroups(groups->len, (gid_t *)groups->data));
    return groups;
}

int identity_act_as(const struct identity *user, int (*act)(const void *data), const void *data)
{
    if (user->uid == geteuid())
        return act(data);

    g_autoptr(GArray) groups = own_groups();
    struct identity self = { .uid = geteuid(), .gid = getegid(), .groups = groups };
    int result = become(user) ? act(data) : -EPERM;

    become(&self);
    return result;
}
