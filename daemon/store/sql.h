/* What every user of SQLite here needs: cleanup, errors, and the files of schema/. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "model/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close_v2)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

/* The text of a file below schema/, or NULL. */
const char *sql_file(const char *name);

/* Sets the error from the connection's last one, and returns false. */
bool sql_fail(sqlite3 *db, GError **error);

sqlite3_stmt *sql_prepare(sqlite3 *db, const char *text, GError **error);
bool sql_exec(sqlite3 *db, const char *text, GError **error);
/* Runs a statement that gives one integer. */
bool sql_integer(sqlite3 *db, const char *text, int64_t *value, GError **error);
