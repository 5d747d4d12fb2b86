#include "http/token.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* The key gets its name only once it is whole, so a crash cannot leave part of one. */
static bool create_key(struct token_key *key, const char *path, GError **error)
{
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0600);
    bool created;

    if (fd < 0)
        return error_set_errno(error, "cannot create it");
    created = getrandom(key, sizeof *key, 0) == sizeof *key &&
              write(fd, key, sizeof *key) == sizeof *key && fsync(fd) == 0 &&
              rename(draft, path) == 0;
    if (!created) {
        error_set_errno(error, "cannot create it");
        unlink(draft);
    }
    close(fd);
    return created;
}

static bool read_key(struct token_key *key, int fd, GError **error)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return error_set_errno(error, "cannot read it");
    if (!S_ISREG(status.st_mode) || status.st_size != sizeof *key ||
        read(fd, key, sizeof *key) != sizeof *key)
        return error_set(error, ERROR_INVALID, "not a key; delete it to get a new one");
    if (status.st_uid != geteuid() || status.st_mode & (S_IRWXG | S_IRWXO))
        return error_set(error, ERROR_INVALID,
                         "other users have access to it; delete it to get a new one");
    return true;
}

bool token_key_load(struct token_key *key, const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool loaded;

    if (fd >= 0) {
        loaded = read_key(key, fd, error);
        close(fd);
    } else if (errno == ENOENT) {
        loaded = create_key(key, path, error);
    } else {
        loaded = error_set_errno(error, "cannot open it");
    }
    if (!loaded)
        g_prefix_error(error, "token key %s: ", path);
    return loaded;
}

char *token_issue(const struct token_key *key, uint32_t uid, int64_t expires_s)
{
    g_autofree char *claim = g_strdup_printf("%" PRIu32 ".%" PRId64, uid, expires_s);
    g_autofree char *signature =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, key->bytes, sizeof key->bytes, claim, -1);

    return g_strconcat(claim, ".", signature, NULL);
}

/* Takes the same time wherever the first difference is. */
static bool secrets_equal(const char *a, const char *b)
{
    size_t size_bytes = strlen(a);
    volatile unsigned char difference = 0;

    if (strlen(b) != size_bytes)
        return false;
    for (size_t i = 0; i < size_bytes; i++)
        difference |= a[i] ^ b[i];
    return !difference;
}

bool token_verify(const struct token_key *key, const char *token, int64_t now_s, uint32_t *uid,
                  GError **error)
{
    char *rest = NULL;
    uint32_t claimed_uid = g_ascii_strtoull(token, &rest, 10);
    int64_t expires_s = *rest ? g_ascii_strtoll(rest + 1, NULL, 10) : 0;
    /* Comparing all of it refuses any other spelling of the numbers too. */
    g_autofree char *genuine = token_issue(key, claimed_uid, expires_s);

    if (!secrets_equal(genuine, token))
        return error_set(error, ERROR_DENIED, "the token is not from this daemon");
    if (now_s >= expires_s)
        return error_set(error, ERROR_DENIED, "the token has expired");
    *uid = claimed_uid;
    return true;
}
