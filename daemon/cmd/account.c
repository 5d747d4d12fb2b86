#include "cmd/account.h"

#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include "model/error.h"

#define DEFAULT_NAME "phasor"
/* Below nobody, and above the ids that systemd hands out to dynamic users. */
#define SPARE_ID_FIRST 65533
#define SPARE_ID_LAST 65520

static bool take_entry(const struct passwd *entry, struct account *account, GError **error)
{
    GArray *groups = account->identity.groups;
    int count = NGROUPS_MAX;

    if (entry->pw_uid == 0)
        return error_set(error, ERROR_INVALID,
                         "user “%s” is root, and the worker must have no privilege; give another "
                         "--user, or none",
                         entry->pw_name);
    account->name = g_strdup(entry->pw_name);
    account->identity.uid = entry->pw_uid;
    account->identity.gid = entry->pw_gid;
    g_array_set_size(groups, count);
    getgrouplist(account->name, account->identity.gid, (gid_t *)groups->data, &count);
    g_array_set_size(groups, MIN(count, NGROUPS_MAX));
    return true;
}

static bool take_spare_id(struct account *account, GError **error)
{
    for (unsigned id = SPARE_ID_FIRST; id >= SPARE_ID_LAST; id--) {
        if (getpwuid(id) || getgrgid(id))
            continue;
        account->name = g_strdup_printf("%u", id);
        account->identity.uid = id;
        account->identity.gid = id;
        return true;
    }
    return error_set(error, ERROR_FAILED,
                     "there is no user “" DEFAULT_NAME "”, and ids %d to %d are taken; add it with "
                     "`useradd --system " DEFAULT_NAME "`",
                     SPARE_ID_LAST, SPARE_ID_FIRST);
}

bool account_choose(const char *name, struct account *account, GError **error)
{
    const struct passwd *entry = getpwnam(name ?: DEFAULT_NAME);

    account->identity.groups = g_array_new(false, false, sizeof(gid_t));
    if (entry)
        return take_entry(entry, account, error);
    if (name)
        return error_set(error, ERROR_INVALID,
                         "there is no user “%s”; add it, or leave the user option out", name);
    return take_spare_id(account, error);
}

void account_clear(struct account *account)
{
    g_clear_pointer(&account->name, g_free);
    g_clear_pointer(&account->identity.groups, g_array_unref);
}
