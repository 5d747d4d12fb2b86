#include "store/statements.h"

#include <string.h>

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

void statements_init(struct statements *statements, sqlite3 *db)
{
    *statements =
        (struct statements){ db, g_hash_table_new_full(g_str_hash, g_str_equal, NULL, finalize) };
}

void statements_clear(struct statements *statements)
{
    g_hash_table_unref(statements->prepared);
    sqlite3_close_v2(statements->db);
    g_clear_error(&statements->error);
}

bool statements_check(struct statements *statements, GError **error)
{
    if (!statements->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&statements->error));
    return false;
}

static sqlite3_stmt *prepare_named(struct statements *statements, const char *name)
{
    static const char *const files[] = { "write.sql", "resume.sql", "size.sql" };
    g_autofree char *heading = g_strdup_printf("\n-- = %s\n", name);
    const char *start = NULL;
    sqlite3_stmt *statement;

    for (size_t i = 0; !start && i < G_N_ELEMENTS(files); i++)
        start = strstr(sql_file(files[i]), heading);
    g_assert(start);
    statement = sql_prepare(statements->db, start, &statements->error);
    if (statement)
        g_hash_table_insert(statements->prepared, (char *)name, statement);
    return statement;
}

static void bind_blob(sqlite3_stmt *statement, int place, GBytes *bytes)
{
    size_t size_bytes;
    const void *data = g_bytes_get_data(bytes, &size_bytes);

    sqlite3_bind_blob64(statement, place, data ? data : "", size_bytes, SQLITE_TRANSIENT);
}

static void bind_value(sqlite3_stmt *statement, int place, const struct value *value)
{
    if (value->type == VALUE_INTEGER)
        sqlite3_bind_int64(statement, place, value->integer);
    else if (value->type == VALUE_TEXT)
        sqlite3_bind_text(statement, place, g_utf8_make_valid(value->text, -1), -1, g_free);
    else if (value->type == VALUE_BLOB)
        bind_blob(statement, place, value->blob);
    else
        sqlite3_bind_null(statement, place);
}

static void execute(struct statements *statements, sqlite3_stmt *statement,
                    const struct value *values, void (*take_row)(sqlite3_stmt *, void *),
                    void *data)
{
    int result;

    for (int i = 0; values && values[i].type && i < sqlite3_bind_parameter_count(statement); i++)
        bind_value(statement, i + 1, &values[i]);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        if (take_row)
            take_row(statement, data);
    }
    if (result != SQLITE_DONE)
        sql_fail(statements->db, &statements->error);
    sqlite3_reset(statement);
}

void statements_each(struct statements *statements, const char *name, const struct value *values,
                     void (*take_row)(sqlite3_stmt *row, void *data), void *data)
{
    if (statements->error)
        return;
    sqlite3_stmt *statement = g_hash_table_lookup(statements->prepared, name);

    if (!statement)
        statement = prepare_named(statements, name);
    if (statement)
        execute(statements, statement, values, take_row, data);
}

static void take_first(sqlite3_stmt *row, void *data)
{
    int64_t *first = data;

    if (*first == -1)
        *first = sqlite3_column_int64(row, 0);
}

int64_t statements_run(struct statements *statements, const char *name, const struct value *values)
{
    int64_t first = -1;

    statements_each(statements, name, values, take_first, &first);
    return first;
}

void statements_run_file(struct statements *statements, const char *file,
                         const struct value *values)
{
    for (const char *rest = sql_file(file); *rest && !statements->error;) {
        sqlite3_stmt *statement = g_hash_table_lookup(statements->prepared, rest);

        if (!statement) {
            statement = sql_prepare(statements->db, rest, &statements->error);
            if (!statement)
                return;
            g_hash_table_insert(statements->prepared, (char *)rest, statement);
        }
        execute(statements, statement, values, NULL, NULL);
        rest += strlen(sqlite3_sql(statement));
    }
}
