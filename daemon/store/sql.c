#include "store/sql.h"

#include <string.h>

static const struct {
    const char *name, *text;
} files[] = {
#include "sql_files.inc"
};

const char *sql_file(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        if (strcmp(files[i].name, name) == 0)
            return files[i].text;
    }
    return NULL;
}

bool sql_fail(sqlite3 *db, GError **error)
{
    enum error_code code = sqlite3_errcode(db) == SQLITE_FULL ? ERROR_FULL : ERROR_FAILED;

    return error_set(error, code, "%s", sqlite3_errmsg(db));
}

sqlite3_stmt *sql_prepare(sqlite3 *db, const char *text, GError **error)
{
    sqlite3_stmt *statement = NULL;

    if (sqlite3_prepare_v2(db, text, -1, &statement, NULL) != SQLITE_OK)
        sql_fail(db, error);
    return statement;
}

bool sql_exec(sqlite3 *db, const char *text, GError **error)
{
    return sqlite3_exec(db, text, NULL, NULL, NULL) == SQLITE_OK || sql_fail(db, error);
}

bool sql_integer(sqlite3 *db, const char *text, int64_t *value, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = sql_prepare(db, text, error);

    if (!statement)
        return false;
    if (sqlite3_step(statement) != SQLITE_ROW)
        return sql_fail(db, error);
    *value = sqlite3_column_int64(statement, 0);
    return true;
}
