#include "query/statements.h"

#include "query/owner.h"

/* clang-format off */

/* A left join gives id 0, which is "none", a row of nulls. */
#define ONE_ROW "(SELECT 1)"
#define LOCATION_AND_SOURCE \
    ONE_ROW " LEFT JOIN location l ON l.id = :id LEFT JOIN source_file s ON s.id = l.source_file"

static const struct {
    const char *links, *tables, *visible;
} catalogs[CATALOGS] = {
    [CATALOG_NODE] = { "0, 0", "node n WHERE n.id = :id", "1" },
    [CATALOG_PROCESS] = { "p.node, p.job",
                          "process p LEFT JOIN job j ON j.id = p.job WHERE p.id = :id",
                          SEES_PROCESS("p") },
    [CATALOG_THREAD] = { "0, 0", ONE_ROW, "1" },
    [CATALOG_PATH] = { "t.parent, t.origin IS 'inferred'",
                       ONE_ROW " LEFT JOIN path t ON t.id = :id", "1" },
    [CATALOG_STATE] = { "0, 0", ONE_ROW " LEFT JOIN series s ON s.id = :id", "1" },
    [CATALOG_FUNCTION] = { "0, 0",
                           ONE_ROW " LEFT JOIN function f ON f.id = :id"
                                   " LEFT JOIN module m ON m.id = f.module",
                           "1" },
    [CATALOG_LOCATION] = { "0, 0", LOCATION_AND_SOURCE, "1" },
    [CATALOG_SITE] = { "0, 0",
                       ONE_ROW " LEFT JOIN site ON site.id = :id"
                               " LEFT JOIN location l ON l.id = site.location"
                               " LEFT JOIN source_file s ON s.id = l.source_file"
                               " LEFT JOIN function f ON f.id = l.function"
                               " LEFT JOIN module m ON m.id = f.module",
                       "1" },
    [CATALOG_PEER] = { "0, 0", ONE_ROW, "1" },
    [CATALOG_SIZE] = { "0, 0", ONE_ROW, "1" },
    [CATALOG_CPU] = { "0, 0", ONE_ROW, "1" },
    [CATALOG_GPU] = { "0, 0", ONE_ROW, "1" },
    [CATALOG_DOMAIN] = { "d.node, d.in_total * (1 + (d.name GLOB 'gpu-*'))",
                         "domain d WHERE d.id = :id", "1" },
};

#define JOB_START JOB_FACT("j.start_ns", "min(own.start_ns)")
#define JOB_END \
    JOB_FACT("j.end_ns", "CASE WHEN count(own.end_ns) = count(*) THEN max(own.end_ns) END")

#define OBSERVED \
    "SELECT time_s, span_ns FROM observed WHERE step_s = :step AND time_s >= :from ORDER BY time_s"

#define UNWRAPPED(state) \
    "SELECT p.id FROM process p WHERE p.id > 0 AND p.start_ns < :to" \
    " AND coalesce(p.end_ns, :to) >= :from" \
    " AND EXISTS (SELECT 1 FROM series WHERE process = p.id AND state = '" state "')" \
    " AND NOT EXISTS (SELECT 1 FROM series s JOIN path t ON t.id = s.path WHERE s.process = p.id" \
    " AND t.origin = 'runtime' AND (t.name LIKE 'mpi%' OR t.name LIKE 'shmem%'))"

static const char *const fixed[] = {
    [STATEMENT_TIERS] =
        "SELECT step_s, kept_from_s, closed_until_s, functions_from_s FROM tier ORDER BY step_s",
    [STATEMENT_FUNCTIONS_HELD] = "SELECT time_s FROM functions_held",
    [STATEMENT_FIRST_OBSERVED] = OBSERVED " LIMIT 1",
    [STATEMENT_LAST_OBSERVED] = OBSERVED " DESC LIMIT 1",
    [STATEMENT_SERIES] = "SELECT process, thread, path FROM series WHERE id = :id",
    [STATEMENT_NODE_NAME] = "SELECT name FROM node WHERE id = :id",
    [STATEMENT_DOMAIN] = "SELECT name, resolution_uj FROM domain WHERE id = :id",
    [STATEMENT_EVENT_NAME] = "SELECT name FROM event WHERE id = :id",
    [STATEMENT_FORMULAS] = "SELECT node, name, formula FROM formula ORDER BY id DESC",
    [STATEMENT_MISSING_SOURCES] = "SELECT node, name, detail FROM source WHERE NOT active",
    [STATEMENT_TREE] = "SELECT first_frame, packed FROM stack_tree"
                       " WHERE hour_s = :from AND node = :id ORDER BY first_frame",
    [STATEMENT_PLACE] =
        "SELECT l.function, " FRAME_NAME_SQL ", m.id, m.path, m.build_id,"
        " coalesce(l.offset_bytes, -1), s.path, l.line, l.inlined FROM " LOCATION_AND_SOURCE
        " LEFT JOIN function f ON f.id = l.function LEFT JOIN module m ON m.id = f.module",
    [STATEMENT_JOB_PROCESSES] =
        "SELECT p.id, p.app, p.rank FROM process p WHERE p.job = :id AND " SEES_PROCESS("p")
        " AND p.id > 0 ORDER BY p.id",
    [STATEMENT_UNWRAPPED_MPI] = UNWRAPPED("mpi"),
    [STATEMENT_UNWRAPPED_SHMEM] = UNWRAPPED("shmem"),
};

/* clang-format on */

static char *placeholder(enum dimension_id id, unsigned index)
{
    return g_strdup_printf(":value_%d_%u", id, index);
}

static void append_filter(GString *sql, enum dimension_id id, unsigned value_count)
{
    const struct dimension *dimension = &dimensions[id];
    g_autoptr(GString) list = g_string_new(NULL);

    for (unsigned i = 0; i < value_count; i++) {
        g_autofree char *name = placeholder(id, i);

        g_string_append_printf(list, "%s%s", i ? ", " : "", name);
    }
    if (dimension->match) {
        g_auto(GStrv) parts = g_strsplit(dimension->match, "$", -1);
        g_autofree char *condition = g_strjoinv(list->str, parts);

        g_string_append_printf(sql, " AND (%s)", condition);
    } else {
        g_string_append_printf(sql, " AND %s IN (%s)", dimension->sql, list->str);
    }
}

static void append_filters(GString *sql, GPtrArray *const *filters, enum catalog_kind catalog)
{
    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if (filters[id] && dimensions[id].catalog == catalog)
            append_filter(sql, id, filters[id]->len);
    }
}

static void bind_filter(sqlite3_stmt *statement, enum dimension_id id, const GPtrArray *values)
{
    for (unsigned i = 0; i < values->len; i++) {
        g_autofree char *name = placeholder(id, i);
        int index = sqlite3_bind_parameter_index(statement, name);

        if (!index)
            return;
        if (dimensions[id].column.type == TYPE_INTEGER)
            sqlite3_bind_int64(statement, index, g_ascii_strtoll(values->pdata[i], NULL, 10));
        else if (dimensions[id].column.type == TYPE_BOOLEAN)
            sqlite3_bind_int(statement, index, g_str_equal(values->pdata[i], "true"));
        else
            sqlite3_bind_text(statement, index, values->pdata[i], -1, SQLITE_STATIC);
    }
}

/* Every statement passes through here, so none can miss the caller's uid. */
static sqlite3_stmt *prepare(struct reading *reading, const char *sql, GPtrArray *const *filters)
{
    sqlite3_stmt *statement = reading_prepare(reading, sql);

    if (!reading->caller->is_administrator)
        reading_bind(statement, ":uid", reading->caller->uid);
    for (enum dimension_id id = 0; statement && filters && id < DIMENSIONS; id++) {
        if (filters[id])
            bind_filter(statement, id, filters[id]);
    }
    return statement;
}

sqlite3_stmt *statement_facts(struct reading *reading, const struct facts *facts)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT time_s, %s FROM %s WHERE step_s = :step AND time_s >= :from AND "
                        "time_s < :to AND %s",
                        facts->columns, facts->table, facts->condition ? facts->condition : "1");

    return prepare(reading, sql, NULL);
}

sqlite3_stmt *statement_entry(struct reading *reading, enum catalog_kind catalog)
{
    const struct request *request = reading->request;
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql, "SELECT %s, %s", catalogs[catalog].links, catalogs[catalog].visible);
    append_filters(sql, request->filters, catalog);
    for (size_t i = 0; i < request->by_count; i++) {
        if (dimensions[request->by[i]].catalog == catalog)
            g_string_append_printf(sql, ", %s", dimensions[request->by[i]].sql);
    }
    g_string_append_printf(sql, " FROM %s", catalogs[catalog].tables);
    return prepare(reading, sql->str, request->filters);
}

sqlite3_stmt *statement_stays(struct reading *reading, GPtrArray *const filters[DIMENSIONS])
{
    g_autoptr(GString) sql = g_string_new(NULL);

    g_string_printf(sql,
                    "SELECT j.id, j.node, j.name, j.attempt, j.kind, %s, %s, %s, %s FROM job j "
                    "WHERE %s",
                    dimensions[DIMENSION_JOB_USER].sql, dimensions[DIMENSION_ACCOUNT].sql,
                    JOB_START, JOB_END, SEES_JOB("j"));
    append_filters(sql, filters, CATALOG_PROCESS);
    return prepare(reading, sql->str, filters);
}

sqlite3_stmt *statement_fixed(struct reading *reading, enum fixed_statement which)
{
    return prepare(reading, fixed[which], NULL);
}
