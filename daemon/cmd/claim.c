#include "cmd/claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "model/error.h"
#include "opener/descriptor.h"

#define WAIT_STEP_MS 10
#define WAIT_MAX_MS 2000

static const struct {
    guint32 magic;
    const char *name;
} network_file_systems[] = {
    { 0x00006969, "NFS" },    { 0x0bd00bd0, "Lustre" },   { 0x47504653, "GPFS" },
    { 0x19830326, "BeeGFS" }, { 0x00c36400, "CephFS" },   { 0xaad7aaea, "PanFS" },
    { 0x18031977, "WekaFS" }, { 0x20030528, "OrangeFS" }, { 0xff534d42, "SMB" },
    { 0xfe534d42, "SMB" },    { 0x5346414f, "AFS" },      { 0x6b414653, "AFS" },
    { 0x01161970, "GFS2" },   { 0x7461636f, "OCFS2" },    { 0x01021997, "9P" },
};

bool claim_wait(unsigned *waited_ms)
{
    int number = errno;

    if (*waited_ms >= WAIT_MAX_MS)
        return false;
    g_usleep(WAIT_STEP_MS * G_TIME_SPAN_MILLISECOND);
    *waited_ms += WAIT_STEP_MS;
    errno = number;
    return true;
}

static bool lock(int fd, const char *what, const char *path, GError **error)
{
    unsigned waited_ms = 0;

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_set_errno(error, "cannot lock the %s %s", what, path);
        if (!claim_wait(&waited_ms))
            return error_set(error, ERROR_FAILED, "another phasord is using the %s %s", what, path);
    }
    return true;
}

/* Judges a path that does not exist yet by its nearest parent that does. */
static bool check_is_local(const char *path, GError **error)
{
    g_autofree char *existing = g_strdup(path);
    struct statfs system;

    while (statfs(existing, &system) < 0) {
        g_autofree char *child = existing;

        existing = g_path_get_dirname(child);
        if (g_str_equal(existing, child))
            return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(network_file_systems); i++) {
        if (network_file_systems[i].magic == (guint32)system.f_type)
            return error_set(error, ERROR_INVALID,
                             "the store %s would be on %s, and SQLite's write-ahead log does not "
                             "work on a network file system; give --db a local path",
                             path, network_file_systems[i].name);
    }
    return true;
}

/* A directory that exists stays as it is. A new one is private to its owner, or root's and
 * readable by all if that is NULL, as its new parents are. */
static bool make_directory(const char *dir, const struct identity *owner, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(dir);
    mode_t old_mask;
    bool made;

    if (g_file_test(dir, G_FILE_TEST_IS_DIR))
        return true;
    old_mask = umask(0);
    made =
        g_mkdir_with_parents(owner ? parent : dir, 0755) == 0 && (!owner || mkdir(dir, 0700) == 0);
    umask(old_mask);
    if (!made)
        return error_set_errno(error, "cannot make the directory %s", dir);
    if (owner) {
        /* Others may be able to write to the parent, and so to put a link in its place. */
        g_auto(Descriptor) fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (fd < 0 || fchown(fd, owner->uid, owner->gid) < 0)
            return error_set_errno(error, "cannot hand over the directory %s", dir);
    }
    return true;
}

/* access() would go by the real id, which stays root's. A file without a name asks the same. */
static int try_directory(const void *dir)
{
    g_auto(Descriptor) fd = or_errno(open(dir, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));

    return fd == -EACCES || fd == -EROFS ? fd : 0;
}

/* The lock is on the store itself, so that it holds under every name of the file. SQLite's locks
 * are of another kind, and it takes an empty file for a new database. */
static int open_store(const void *path)
{
    return or_errno(open(path, O_RDONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600));
}

static bool check_usable(int result, const char *path, const char *dir,
                         const struct account *account, GError **error)
{
    if (result == -EACCES)
        return error_set(error, ERROR_DENIED,
                         "the worker runs as user %s, who cannot use %s; give --db a path in a "
                         "new directory that this user can reach, or if %s holds only the store, "
                         "run `chown -R %s %s`",
                         account->name, path, dir, account->name, dir);
    errno = -result;
    return result >= 0 || error_set_errno(error, "cannot use %s for the store", path);
}

int claim_store(const char *path, const struct account *account, GError **error)
{
    const struct identity *owner = &account->identity;
    g_autofree char *dir = g_path_get_dirname(path);
    g_auto(Descriptor) fd = -1;

    if (!check_is_local(path, error) || !make_directory(dir, owner, error) ||
        !check_usable(identity_act_as(owner, try_directory, dir), dir, dir, account, error))
        return -1;
    fd = identity_act_as(owner, open_store, path);
    if (!check_usable(fd, path, dir, account, error) || !lock(fd, "store", path, error))
        return -1;
    return descriptor_steal(&fd);
}

int claim_run_dir(const char *dir, GError **error)
{
    /* Any user could lock the directory itself, and so keep the daemon from starting. */
    g_autofree char *path = g_build_filename(dir, "phasord.lock", NULL);
    g_auto(Descriptor) fd = -1;

    if (!make_directory(dir, NULL, error))
        return -1;
    fd = open(path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", path);
        return -1;
    }
    return lock(fd, "run directory", dir, error) ? descriptor_steal(&fd) : -1;
}
