#include "query/query.h"

#include "model/units.h"
#include "query/catalog.h"
#include "query/coverage.h"
#include "query/derived.h"
#include "query/places.h"
#include "query/scope.h"

/* Instructions of SQLite's machine between looks at the clock: about a millisecond. */
#define PROGRESS_INSTRUCTIONS 50000

static void read_view(struct reading *reading, json_t *answer)
{
    if (!sql_exec(reading->db, "BEGIN", &reading->error))
        return;
    reading->catalogs = catalogs_new(reading->request);
    reading->places = places_new();
    sqlite3_progress_handler(reading->db, PROGRESS_INSTRUCTIONS, reading_is_overdue, reading);
    reading->request->view->fill(reading);
    sqlite3_progress_handler(reading->db, 0, NULL, NULL);
    table_finish(reading, answer);
    g_clear_pointer(&reading->places, places_free);
    g_clear_pointer(&reading->derived, derived_free);
    g_clear_pointer(&reading->coverage, coverage_free);
    g_clear_pointer(&reading->scope, scope_free);
    g_clear_pointer(&reading->catalogs, catalogs_free);
    /* It wrote nothing, and an error may have ended the transaction already. */
    sql_exec(reading->db, "ROLLBACK", NULL);
}

json_t *query_answer(sqlite3 *db, const struct request *request, const struct caller *caller,
                     GError **error)
{
    json_auto_t *answer = json_object();
    struct reading reading = {
        .db = db,
        .request = request,
        .caller = caller,
        .deadline_us = g_get_monotonic_time() + caller->time_limit_ms * 1000,
        .texts = g_string_chunk_new(4096),
        .table = table_new(request),
        .quality = json_object(),
        .notes = json_array(),
    };

    read_view(&reading, answer);
    json_object_set_new(reading.quality, "notes", reading.notes);
    json_object_set_new(answer, "quality", reading.quality);
    table_free(reading.table);
    g_string_chunk_free(reading.texts);
    if (reading.error) {
        g_propagate_error(error, reading.error);
        return NULL;
    }
    return json_incref(answer);
}

json_t *query_answer_as_owner(sqlite3 *db, const struct view *view, const char *const *parameters,
                              GError **error)
{
    g_autoptr(Request) request =
        request_parse(view, parameters, g_get_real_time() * NS_PER_US, error);

    return request ? query_answer(db, request, &(struct caller){ .is_administrator = true }, error)
                   : NULL;
}
