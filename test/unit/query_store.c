#include "unit.h"

#include "model/units.h"
#include "query_store.h"
#include "store/file.h"
#include "store/merge.h"
#include "store/packing.h"

static const struct {
    const char *name, *keys, *sums;
    int finest_s;
} tables[] = {
    { "observed", "node", "0, 0, sum(span_ns)", 1 },
    { "coverage", "node, event", "sum(enabled_ns), sum(running_ns)", 1 },
    { "usage", "series, event, cpu",
      "sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj), sum(job_error_uj)",
      1 },
    { "function_usage", "series, function, event, cpu",
      "sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)", 10 },
    { "program_usage", "series, function, event, sampled",
      "sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)", 60 },
    { "phase_total", "series, site, peer, size_class",
      "sum(calls), sum(wall_ns), sum(self_ns), sum(bytes), sum(messages), sum(nested_ns), "
      "sum(energy_uj), sum(error_uj), sum(samples)",
      1 },
    { "energy", "domain",
      "sum(span_ns), sum(unfitted_ns), sum(attributed_uj), sum(idle_uj), sum(other_uj), 0, 0, 0, 0",
      1 },
    { "memory", "node", "sum(span_ns), sum(bytes), sum(read_bytes)", 1 },
    { "meter_gap", "node, domain, reason", "max(in_total), sum(span_ns)", 1 },
    { "loss", "node, process, kind", "sum(count)", 1 },
};

void query_store_run(sqlite3 *db, const char *format, ...)
{
    g_autofree char *text = NULL;
    g_autofree char *sql = NULL;
    g_auto(GStrv) parts = NULL;
    va_list args;

    va_start(args, format);
    text = g_strdup_vprintf(format, args);
    va_end(args);
    parts = g_strsplit(text, "T0", -1);
    sql = g_strjoinv("1798761600", parts);
    if (!sql_exec(db, sql, NULL))
        fail_msg("%s: %s", sqlite3_errmsg(db), sql);
}

static void to_nanoseconds(sqlite3_context *context, int count, sqlite3_value **values)
{
    sqlite3_result_int64(context, sqlite3_value_int64(values[0]) * NS_PER_S);
}

sqlite3 *query_store_new(const char *path, int seconds)
{
    sqlite3 *db = NULL;

    if (strcmp(path, ":memory:") == 0) {
        sqlite3_open(path, &db);
        query_store_run(db, "%s", sql_file("migrations/001.sql"));
    } else {
        db = store_open_to_write(path, NULL);
    }
    assert_non_null(db);
    assert_true(merge_register(db, NULL));
    sqlite3_create_function(db, "NS", 1, SQLITE_UTF8, NULL, to_nanoseconds, NULL, NULL);
    query_store_run(db,
                    "INSERT INTO node VALUES (1, 'n1', 's1', NULL);"
                    "CREATE TEMP TABLE second AS WITH RECURSIVE s (t) AS (SELECT T0 UNION ALL "
                    "SELECT t + 1 FROM s WHERE t + 1 < T0 + %d) SELECT t FROM s;"
                    "CREATE TEMP TABLE frame (hour_s, node, number, caller, location);"
                    "CREATE TEMP TABLE sampled (time_s, series, event, cpu, frame, samples, amount,"
                    "energy_uj, idle_uj);"
                    "INSERT INTO observed SELECT 1, t, 1, 0, 0, NS(1) FROM second",
                    seconds);
    return db;
}

static void sum_programs(sqlite3 *db)
{
    g_auto(GStrv) parts = g_strsplit(sql_file("programs.sql"), "?1", -1);
    g_autofree char *sql = g_strjoinv("0", parts);

    query_store_run(db, "%s", sql);
}

void query_store_roll_up(sqlite3 *db, int seconds)
{
    query_store_run(db, "UPDATE tier SET closed_until_s = (T0 + %d) / step_s * step_s", seconds);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (strcmp(tables[i].name, "program_usage") == 0)
            sum_programs(db);
        query_store_run(db,
                        "INSERT INTO %s SELECT t.step_s, time_s / t.step_s * t.step_s, %s, %s "
                        "FROM %s f, tier t WHERE f.step_s = %d AND t.step_s > f.step_s AND "
                        "time_s < closed_until_s GROUP BY 1, 2, %s",
                        tables[i].name, tables[i].keys, tables[i].sums, tables[i].name,
                        tables[i].finest_s, tables[i].keys);
    }
    query_store_run(db, "DELETE FROM function_usage WHERE step_s = 3600");
}

static GArray *gathered(sqlite3_context *context, size_t element_bytes)
{
    GArray **array = sqlite3_aggregate_context(context, sizeof *array);

    if (!*array)
        *array = g_array_new(false, true, element_bytes);
    return *array;
}

static void give(sqlite3_context *context, GBytes *packed)
{
    size_t size_bytes = g_bytes_get_size(packed);

    sqlite3_result_blob(context, size_bytes ? g_bytes_get_data(packed, NULL) : "", size_bytes,
                        SQLITE_TRANSIENT);
    g_bytes_unref(packed);
}

static void gather_frame(sqlite3_context *context, int count, sqlite3_value **values)
{
    GArray *frames = gathered(context, sizeof(struct tree_frame));
    unsigned index = sqlite3_value_int(values[0]) - TREE_FIRST_FRAME;

    g_array_set_size(frames, MAX(frames->len, index + 1));
    g_array_index(frames, struct tree_frame, index) =
        (struct tree_frame){ sqlite3_value_int(values[1]), sqlite3_value_int(values[2]) };
}

static void pack_frames(sqlite3_context *context)
{
    g_autoptr(GArray) frames = gathered(context, sizeof(struct tree_frame));

    give(context, packing_write_piece(frames, TREE_FIRST_FRAME));
}

static void gather_share(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct stack_share share = { sqlite3_value_int(values[0]), sqlite3_value_int64(values[1]),
                                 sqlite3_value_int64(values[2]), sqlite3_value_int64(values[3]) };

    g_array_append_vals(gathered(context, sizeof share), &share, share.samples != 0);
}

static void pack_shares(sqlite3_context *context)
{
    g_autoptr(GArray) shares = gathered(context, sizeof(struct stack_share));

    give(context, packing_write_shares(shares));
}

void query_store_pack_stacks(sqlite3 *db)
{
    sqlite3_create_function(db, "TREE", 3, SQLITE_UTF8, NULL, NULL, gather_frame, pack_frames);
    sqlite3_create_function(db, "SHARES", 4, SQLITE_UTF8, NULL, NULL, gather_share, pack_shares);
    query_store_run(
        db,
        "DELETE FROM stack_tree; DELETE FROM stack_usage;"
        "INSERT INTO stack_tree SELECT hour_s, node, %d, TREE(number, caller, location) "
        "FROM frame GROUP BY 1, 2;"
        "INSERT INTO stack_usage SELECT step_s, time_s / step_s * step_s, series, event, cpu,"
        "sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), 0, SHARES(frame, samples, "
        "amount, energy_uj) "
        "FROM sampled, tier WHERE step_s = 10 OR step_s > 10 AND time_s < closed_until_s "
        "GROUP BY 1, 2, 3, 4, 5",
        TREE_FIRST_FRAME);
    /* A program's series are made for those that have functions. */
    query_store_run(
        db,
        "DELETE FROM program_stacks; DELETE FROM program_usage WHERE step_s = 60;"
        "INSERT OR IGNORE INTO function_usage SELECT 60, time_s, series, 0, 0, cpu, 0, 0, 0, 0, 0 "
        "FROM stack_usage WHERE step_s = 60");
    sum_programs(db);
    query_store_run(
        db,
        "INSERT INTO program_stacks SELECT t.step_s, time_s / t.step_s * t.step_s, series, event,"
        "sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), 0, merge_stacks(amount, "
        "energy_uj, packed) "
        "FROM program_stacks, tier t WHERE t.step_s > 60 AND time_s < closed_until_s "
        "GROUP BY 1, 2, 3, 4, samples > 0");
}

void query_store_age(sqlite3 *db, int step_s, int seconds)
{
    query_store_run(db,
                    "DELETE FROM stack_usage WHERE step_s = %1$d AND time_s < T0 + %2$d;"
                    "DELETE FROM program_stacks WHERE step_s = %1$d AND time_s < T0 + %2$d",
                    step_s, seconds);
    query_store_run(db, "UPDATE tier SET kept_from_s = T0 + %d WHERE step_s = %d", seconds, step_s);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        query_store_run(db, "DELETE FROM %s WHERE step_s = %d AND time_s < T0 + %d", tables[i].name,
                        step_s, seconds);
}

json_t *query_store_try(sqlite3 *db, const struct caller *caller, const char *words, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(words, " ", -1);
    const struct view *view = request_find_view(parts[0], error);
    /* "Now" is T0 + 10,000 s, so from=-9990 is T0 + 10 s. */
    g_autoptr(Request) request =
        view ? request_parse(view, (const char *const *)parts + 1, (T0 + 10000) * NS_PER_S, error)
             : NULL;
    json_t *answer = request ? query_answer(db, request, caller, error) : NULL;

    assert_true(sqlite3_get_autocommit(db));
    assert_null(sqlite3_next_stmt(db, NULL));
    return answer;
}

static struct caller caller_of(uint32_t uid)
{
    return (struct caller){ .is_administrator = uid == ADMINISTRATOR, .uid = uid };
}

json_t *query_store_ask(sqlite3 *db, uint32_t uid, const char *words)
{
    struct caller caller = caller_of(uid);
    g_autoptr(GError) error = NULL;
    json_t *answer = query_store_try(db, &caller, words, &error);

    if (error)
        fail_msg("%s: %s", words, error->message);
    return answer;
}

void assert_rows(sqlite3 *db, uint32_t uid, const char *words, const char *expected)
{
    json_auto_t *answer = query_store_ask(db, uid, words);
    g_autofree char *heading = g_strndup(expected, strcspn(expected, ";"));
    g_auto(GStrv) names = g_strsplit(heading, ",", -1);
    g_autoptr(GString) csv = g_string_new(NULL);
    json_t *columns = json_object_get(answer, "columns");
    json_t *row = json_array_get(json_object_get(answer, "rows"), 0);

    json_array_clear(columns);
    for (char **name = names; *name; name++) {
        if (row && !json_object_get(row, *name))
            fail_msg("%s: no column %s", words, *name);
        json_array_append_new(columns, json_string(*name));
    }
    formats[FORMAT_CSV].write(csv, answer);
    if (strcmp(g_strdelimit(csv->str, "\n", ';'), expected) != 0)
        fail_msg("%s gives\n%s and not\n%s", words, csv->str, expected);
}

void assert_refused(sqlite3 *db, uint32_t uid, const char *words, enum error_code code,
                    const char *message)
{
    struct caller caller = caller_of(uid);
    g_autoptr(GError) error = NULL;

    assert_null(query_store_try(db, &caller, words, &error));
    assert_contains(error->message, message);
    assert_int_equal(error->code, code);
}

char *query_store_quality(sqlite3 *db, uint32_t uid, const char *words)
{
    json_auto_t *answer = query_store_ask(db, uid, words);
    GString *text = g_string_new(NULL);

    formats[FORMAT_JSON].write(text, json_object_get(answer, "quality"));
    return g_string_free(text, false);
}
