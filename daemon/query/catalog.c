#include "query/catalog.h"

#include "query/statements.h"

struct catalog {
    sqlite3_stmt *statement;
    GHashTable *entries;
    const struct entry *latest;
    bool is_used;
};

struct catalogs {
    struct catalog of[CATALOGS];
    GHashTable *labels;
    sqlite3_stmt *series_statement;
    GHashTable *series; /* the value is NULL for one that is not selected */
    GHashTable *jobs;   /* the ids of those of the selected series */
    int64_t latest_series_id;
    gpointer latest_series;
};

struct catalogs *catalogs_new(const struct request *request)
{
    struct catalogs *catalogs = g_new0(struct catalogs, 1);

    for (enum catalog_kind kind = 0; kind < CATALOGS; kind++)
        catalogs->of[kind].entries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if (dimensions[id].catalog != CATALOG_NONE && request_uses(request, id))
            catalogs->of[dimensions[id].catalog].is_used = true;
    }
    catalogs->labels =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    catalogs->series = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    catalogs->jobs = g_hash_table_new(NULL, NULL);
    return catalogs;
}

void catalogs_free(struct catalogs *catalogs)
{
    for (enum catalog_kind kind = 0; kind < CATALOGS; kind++) {
        sqlite3_finalize(catalogs->of[kind].statement);
        g_hash_table_unref(catalogs->of[kind].entries);
    }
    g_hash_table_unref(catalogs->labels);
    sqlite3_finalize(catalogs->series_statement);
    g_hash_table_unref(catalogs->series);
    g_hash_table_unref(catalogs->jobs);
    g_free(catalogs);
}

static GBytes *read_label(struct reading *reading, enum catalog_kind kind, sqlite3_stmt *statement)
{
    const struct request *request = reading->request;
    struct value values[DIMENSIONS];
    g_autoptr(GBytes) label = NULL;
    GBytes *known;
    int count = 0;

    for (size_t i = 0; i < request->by_count; i++) {
        const struct dimension *dimension = &dimensions[request->by[i]];
        int column = ENTRY_VALUES + count;

        if (dimension->catalog != kind)
            continue;
        if (sqlite3_column_type(statement, column) == SQLITE_NULL)
            values[count++] = (struct value){ 0 };
        else if (dimension->column.type == TYPE_TEXT)
            values[count++] = value_text(reading_text(reading, statement, column));
        else
            values[count++] = value_integer(sqlite3_column_int64(statement, column));
    }
    label = g_bytes_new(count ? values : NULL, count * sizeof *values);
    known = g_hash_table_lookup(reading->catalogs->labels, label);
    if (known)
        return known;
    g_hash_table_add(reading->catalogs->labels, label);
    return g_steal_pointer(&label);
}

static struct entry *read_entry(struct reading *reading, enum catalog_kind kind, int64_t id)
{
    struct catalog *catalog = &reading->catalogs->of[kind];
    struct entry *entry = g_new0(struct entry, 1);

    if (!catalog->statement)
        catalog->statement = statement_entry(reading, kind);
    entry->id = id;
    reading_bind(catalog->statement, ":id", id);
    if (reading_step(reading, catalog->statement)) {
        entry->owner = sqlite3_column_int64(catalog->statement, ENTRY_OWNER);
        entry->detail = sqlite3_column_int64(catalog->statement, ENTRY_DETAIL);
        bool is_selected = sqlite3_column_int(catalog->statement, ENTRY_SELECTED);

        if (is_selected || kind == CATALOG_FUNCTION || kind == CATALOG_LOCATION)
            entry->values = read_label(reading, kind, catalog->statement);
        entry->label = is_selected ? entry->values : NULL;
        sqlite3_reset(catalog->statement);
    }
    g_hash_table_insert(catalog->entries, ID_KEY(id), entry);
    return entry;
}

const struct entry *catalog_entry(struct reading *reading, enum catalog_kind kind, int64_t id)
{
    struct catalog *catalog = &reading->catalogs->of[kind];

    if (!catalog->latest || catalog->latest->id != id)
        catalog->latest = g_hash_table_lookup(catalog->entries, ID_KEY(id));
    if (!catalog->latest)
        catalog->latest = read_entry(reading, kind, id);
    return catalog->latest;
}

bool catalog_is_used(const struct reading *reading, enum catalog_kind kind)
{
    return reading->catalogs->of[kind].is_used;
}

const struct entry *catalog_entry_if_used(struct reading *reading, enum catalog_kind kind,
                                          int64_t id)
{
    return catalog_entry(reading, kind, catalog_is_used(reading, kind) ? id : 0);
}

static struct series *read_series(struct reading *reading, int64_t id)
{
    sqlite3_stmt **statement = &reading->catalogs->series_statement;
    g_autofree struct series *series = g_new0(struct series, 1);
    int64_t process, thread, path;

    if (!*statement)
        *statement = statement_fixed(reading, STATEMENT_SERIES);
    reading_bind(*statement, ":id", id);
    if (!reading_step(reading, *statement))
        return NULL;
    process = sqlite3_column_int64(*statement, 0);
    thread = sqlite3_column_int64(*statement, 1);
    path = sqlite3_column_int64(*statement, 2);
    sqlite3_reset(*statement);

    series->process = catalog_entry(reading, CATALOG_PROCESS, process);
    if (!series->process->label)
        return NULL;
    series->node = catalog_entry(reading, CATALOG_NODE, series->process->owner);
    series->thread = catalog_entry(reading, CATALOG_THREAD, thread);
    series->path = catalog_entry(reading, CATALOG_PATH, path);
    series->state = catalog_entry_if_used(reading, CATALOG_STATE, id);
    if (!series->node->label || !series->thread->label || !series->path->label ||
        !series->state->label)
        return NULL;
    reading->has_inferred |= series->path->detail != 0;
    g_hash_table_add(reading->catalogs->jobs, ID_KEY(series->process->detail));
    return g_steal_pointer(&series);
}

struct series *catalog_series(struct reading *reading, int64_t id)
{
    struct catalogs *catalogs = reading->catalogs;

    if (catalogs->latest_series_id == id)
        return catalogs->latest_series;
    catalogs->latest_series_id = id;
    if (!g_hash_table_lookup_extended(catalogs->series, ID_KEY(id), NULL,
                                      &catalogs->latest_series)) {
        catalogs->latest_series = read_series(reading, id);
        g_hash_table_insert(catalogs->series, ID_KEY(id), catalogs->latest_series);
    }
    return catalogs->latest_series;
}

bool catalog_has_met_job(const struct reading *reading, int64_t job)
{
    return g_hash_table_contains(reading->catalogs->jobs, ID_KEY(job));
}
