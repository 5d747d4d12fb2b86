#include "http/access.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <pwd.h>

#define FIRST_BUFFER_BYTES 4096
/* Room for a directory's group of a hundred thousand members. */
#define MAX_BUFFER_BYTES (16 << 20)
#define FIRST_GROUP_COUNT 64

static bool find_gid(const char *name, gid_t *gid)
{
    for (size_t size_bytes = FIRST_BUFFER_BYTES; size_bytes <= MAX_BUFFER_BYTES; size_bytes *= 4) {
        g_autofree char *buffer = g_malloc(size_bytes);
        struct group group, *found = NULL;

        if (getgrnam_r(name, &group, buffer, size_bytes, &found) == ERANGE)
            continue;
        if (found)
            *gid = group.gr_gid;
        return found != NULL;
    }
    return false;
}

static bool is_member(uint32_t uid, gid_t gid)
{
    char buffer[4 * FIRST_BUFFER_BYTES];
    struct passwd user, *found = NULL;
    g_autofree gid_t *groups = NULL;
    int count = FIRST_GROUP_COUNT, room;

    if (getpwuid_r(uid, &user, buffer, sizeof buffer, &found) || !found)
        return false;
    do {
        room = count;
        groups = g_renew(gid_t, groups, room);
    } while (getgrouplist(user.pw_name, user.pw_gid, groups, &count) < 0 && count > room);
    for (int i = 0; i < count; i++) {
        if (groups[i] == gid)
            return true;
    }
    return false;
}

bool access_is_administrator(uint32_t uid, const char *group)
{
    gid_t gid = 0;

    return uid == 0 || (group && find_gid(group, &gid) && is_member(uid, gid));
}
