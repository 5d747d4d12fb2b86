#include "query/reading.h"

#include <string.h>

int reading_is_overdue(void *data)
{
    const struct reading *reading = data;
    const struct caller *caller = reading->caller;

    return (caller->cancelled && g_atomic_int_get(caller->cancelled)) ||
           (caller->time_limit_ms && g_get_monotonic_time() > reading->deadline_us);
}

static void fail_as_overdue(struct reading *reading)
{
    reading_fail(reading, ERROR_INVALID,
                 "the query was stopped at its limit of %g s; narrow it with from=, to= or "
                 "job=, or give a longer step=",
                 reading->caller->time_limit_ms / 1e3);
}

void reading_check_time(struct reading *reading)
{
    if (reading_is_overdue(reading))
        fail_as_overdue(reading);
}

static void fail_in_sqlite(struct reading *reading)
{
    if (sqlite3_errcode(reading->db) == SQLITE_INTERRUPT)
        fail_as_overdue(reading);
    else
        reading_fail(reading, ERROR_FAILED, "cannot read the store: %s",
                     sqlite3_errmsg(reading->db));
}

sqlite3_stmt *reading_prepare(struct reading *reading, const char *sql)
{
    sqlite3_stmt *statement = reading->error ? NULL : sql_prepare(reading->db, sql, NULL);

    if (!statement)
        fail_in_sqlite(reading);
    return statement;
}

bool reading_step(struct reading *reading, sqlite3_stmt *statement)
{
    int result = reading->error ? SQLITE_DONE : sqlite3_step(statement);

    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        fail_in_sqlite(reading);
    sqlite3_reset(statement);
    return false;
}

void reading_bind(sqlite3_stmt *statement, const char *name, int64_t value)
{
    int index = statement ? sqlite3_bind_parameter_index(statement, name) : 0;

    if (index)
        sqlite3_bind_int64(statement, index, value);
}

const char *reading_text(struct reading *reading, sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);
    g_autofree char *valid = NULL;

    if (!text)
        return NULL;
    if (!g_utf8_validate(text, -1, NULL))
        text = valid = g_utf8_make_valid(text, -1);
    return g_string_chunk_insert_const(reading->texts, text);
}

void reading_fail(struct reading *reading, enum error_code code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    if (!reading->error)
        reading->error = g_error_new_valist(PHASOR_ERROR, code, format, args);
    va_end(args);
}

void reading_note(struct reading *reading, const char *format, ...)
{
    g_autofree char *text = NULL;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    for (size_t i = 0; i < json_array_size(reading->notes); i++) {
        if (strcmp(json_string_value(json_array_get(reading->notes, i)), text) == 0)
            return;
    }
    json_array_append_new(reading->notes, json_string(text));
}
