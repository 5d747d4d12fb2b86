#include "store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* "PHSR", in the header field that SQLite keeps for this. */
#define APPLICATION_ID 0x50485352

static const char *migration(int version)
{
    g_autofree char *name = g_strdup_printf("migrations/%03d.sql", version);

    return sql_file(name);
}

int store_format_version(void)
{
    int version = 0;

    while (migration(version + 1))
        version++;
    return version;
}

static sqlite3 *connect_to(const char *path, int flags, GError **error)
{
    /* Some builds of SQLite read a name that starts with "file:" as a URI. */
    g_autofree char *name = g_strconcat(*path && *path != '/' ? "./" : "", path, NULL);
    g_autoptr(sqlite3) db = NULL;

    if (sqlite3_open_v2(name, &db, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK) {
        sql_fail(db, error);
        return NULL;
    }
    sqlite3_busy_timeout(db, STORE_BUSY_TIMEOUT_MS);
    return g_steal_pointer(&db);
}

static bool refuse_as_foreign(GError **error)
{
    return error_set(error, ERROR_INVALID,
                     "not a phasor store; give a file that phasord or `phasor run` wrote");
}

/* Gives 0 for a database that holds nothing yet. */
static bool read_version(sqlite3 *db, int64_t *version, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int64_t application = 0, tables = 0;

    if (!sql_integer(db, "PRAGMA application_id", &application, &failure) ||
        !sql_integer(db, "PRAGMA user_version", version, &failure) ||
        !sql_integer(db, "SELECT count(*) FROM sqlite_master", &tables, &failure)) {
        if (sqlite3_errcode(db) == SQLITE_NOTADB)
            return refuse_as_foreign(error);
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!application && !*version && !tables)
        return true;
    if (application != APPLICATION_ID || *version < 1)
        return refuse_as_foreign(error);
    if (*version > store_format_version())
        return error_set(error, ERROR_INVALID,
                         "the store has format version %" G_GINT64_FORMAT
                         ", from a newer phasor; this one reads up to version %d",
                         *version, store_format_version());
    return true;
}

static bool has_our_header(const char *path)
{
    const off_t application_id_at = 68;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t id = 0;
    bool is_read = fd >= 0 && pread(fd, &id, sizeof id, application_id_at) == sizeof id;

    if (fd >= 0)
        close(fd);
    return is_read && GUINT32_FROM_BE(id) == APPLICATION_ID;
}

/* A writer that was killed without a write-ahead log leaves a journal, and nothing can be read
 * until a writable connection has rolled that back. */
static void undo_broken_write(sqlite3 *reader, const char *path)
{
    if (sql_exec(reader, "PRAGMA user_version", NULL) ||
        sqlite3_extended_errcode(reader) != SQLITE_READONLY_ROLLBACK || !has_our_header(path))
        return;
    g_autoptr(sqlite3) db = connect_to(path, SQLITE_OPEN_READWRITE, NULL);

    if (db)
        sql_exec(db, "PRAGMA user_version", NULL);
}

/* Opens it read-only, since even closing a writable connection can rewrite a file. */
static sqlite3 *open_checked(const char *path, int64_t *version, GError **error)
{
    g_autoptr(sqlite3) db = NULL;
    struct stat status;

    if (stat(path, &status) < 0 || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) < 0) {
        error_set_errno(error, "cannot open it");
        return NULL;
    }
    /* SQLite takes a file of one byte for an empty one. */
    if (!S_ISREG(status.st_mode) || status.st_size == 1) {
        refuse_as_foreign(error);
        return NULL;
    }
    db = connect_to(path, SQLITE_OPEN_READONLY, error);
    if (!db)
        return NULL;
    undo_broken_write(db, path);
    return read_version(db, version, error) ? g_steal_pointer(&db) : NULL;
}

static bool migrate(sqlite3 *db, int version, GError **error)
{
    /* SQLite ignores this once a table exists. */
    if (!version && !sql_exec(db, "PRAGMA auto_vacuum = INCREMENTAL", error))
        return false;
    while (migration(++version)) {
        g_autofree char *script = g_strdup_printf(
            "BEGIN IMMEDIATE; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
            migration(version), APPLICATION_ID, version);

        if (!sql_exec(db, script, error)) {
            g_prefix_error(error, "migration %d: ", version);
            return false;
        }
    }
    return true;
}

static sqlite3 *migrated_copy(sqlite3 *old, int version, GError **error)
{
    /* The empty name is a temporary file, which SQLite deletes. */
    g_autoptr(sqlite3) copy = connect_to("", SQLITE_OPEN_READWRITE, error);
    sqlite3_backup *backup;

    if (!copy)
        return NULL;
    backup = sqlite3_backup_init(copy, "main", old, "main");
    if (backup)
        sqlite3_backup_step(backup, -1);
    if (!backup || sqlite3_backup_finish(backup) != SQLITE_OK) {
        sql_fail(copy, error);
        return NULL;
    }
    return migrate(copy, version, error) ? g_steal_pointer(&copy) : NULL;
}

static sqlite3 *open_to_read(const char *path, GError **error)
{
    int64_t version = 0;
    g_autoptr(sqlite3) db = open_checked(path, &version, error);

    if (!db)
        return NULL;
    if (!version) {
        refuse_as_foreign(error);
        return NULL;
    }
    if (version < store_format_version())
        return migrated_copy(db, version, error);
    return g_steal_pointer(&db);
}

static sqlite3 *open_to_write(const char *path, int page_bytes, GError **error)
{
    g_autoptr(sqlite3) db = NULL;
    int64_t version = 0;
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd >= 0) {
        close(fd);
    } else if (errno != EEXIST) {
        error_set_errno(error, "cannot create it");
        return NULL;
    }
    db = open_checked(path, &version, error);
    if (!db)
        return NULL;
    sqlite3_close_v2(g_steal_pointer(&db));
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0) {
        error_set_errno(error, "cannot write to it");
        return NULL;
    }
    db = connect_to(path, SQLITE_OPEN_READWRITE, error);
    /* An empty store has nothing to lose, and waiting for the disk would slow `phasor run`. */
    g_autofree char *start =
        g_strdup_printf("PRAGMA synchronous = OFF; PRAGMA page_size = %d", page_bytes);

    if (!db || (!version && !sql_exec(db, start, error)) || !migrate(db, version, error))
        return NULL;
    return g_steal_pointer(&db);
}

static sqlite3 *naming_path(sqlite3 *db, const char *path, GError **error)
{
    if (!db)
        g_prefix_error(error, "%s: ", path);
    return db;
}

sqlite3 *store_open_to_read(const char *path, GError **error)
{
    return naming_path(open_to_read(path, error), path, error);
}

sqlite3 *store_open_with_pages(const char *path, int page_bytes, GError **error)
{
    return naming_path(open_to_write(path, page_bytes, error), path, error);
}

sqlite3 *store_open_to_write(const char *path, GError **error)
{
    return store_open_with_pages(path, STORE_PAGE_BYTES, error);
}
