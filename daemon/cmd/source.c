#include "cmd/source.h"

#include <string.h>
#include <unistd.h>

#include "cmd/client.h"
#include "cmd/console.h"
#include "model/units.h"
#include "query/query.h"
#include "store/file.h"

void source_clear(struct source *source)
{
    g_free(source->db);
    g_free(source->url);
}

/* A NULL-terminated copy, with this format or with none. */
static char **with_format(char *const *parameters, const char *format_name)
{
    GPtrArray *copy = g_ptr_array_new();

    for (; *parameters; parameters++) {
        if (!g_str_has_prefix(*parameters, "format="))
            g_ptr_array_add(copy, g_strdup(*parameters));
    }
    if (format_name)
        g_ptr_array_add(copy, g_strconcat("format=", format_name, NULL));
    g_ptr_array_add(copy, NULL);
    return (char **)g_ptr_array_free(copy, false);
}

struct request *source_parse(const struct view *view, char *const *parameters,
                             const char *format_name, GError **error)
{
    g_auto(GStrv) copy = format_name ? with_format(parameters, format_name) : NULL;

    return request_parse(view, (const char *const *)(copy ? copy : parameters),
                         g_get_real_time() * NS_PER_US, error);
}

static json_t *ask_file(const char *path, const struct request *request, GError **error)
{
    g_autoptr(sqlite3) db = store_open_to_read(path, error);

    return db ? query_answer(db, request, &(struct caller){ .is_administrator = true }, error)
              : NULL;
}

static json_t *ask_daemon(const char *url, const struct request *request, char *const *parameters,
                          GError **error)
{
    bool is_profile = request_is_for_profile(request);
    /* Rows are formatted here, so that no server's bytes reach the terminal. */
    g_auto(GStrv) sent = with_format(parameters, is_profile ? request->format->name : NULL);
    json_auto_t *answer = NULL;

    if (!url)
        url = g_getenv("PHASOR_URL");
    answer = (is_profile ? client_get_profile : client_get)(
        url && *url ? url : NULL, request->view->name, (const char *const *)sent, error);
    if (answer && !is_profile && !json_is_array(json_object_get(answer, "rows"))) {
        error_set(error, ERROR_FAILED, "the server's answer has no rows, so it is not phasor's");
        return NULL;
    }
    return json_incref(answer);
}

bool source_answer(const struct source *source, const struct request *request,
                   char *const *parameters, const char *path, GError **error)
{
    const struct format *format = request->format ? request->format : &formats[FORMAT_TABLE];
    bool is_to_stdout = !path || strcmp(path, "-") == 0;
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) notes = g_string_new(NULL);
    json_auto_t *answer = NULL;

    if (source->db && source->url)
        return error_set(error, ERROR_INVALID, "give --db or --url, not both");
    if (format == &formats[FORMAT_PPROF] && is_to_stdout && isatty(STDOUT_FILENO))
        return error_set(error, ERROR_INVALID,
                         "pprof is binary, and not for a terminal; use `phasor export -o FILE`");
    answer = source->db ? ask_file(source->db, request, error)
                        : ask_daemon(source->url, request, parameters, error);
    if (!answer)
        return false;
    format->write(text, answer);
    if (!(is_to_stdout ? console_write(stdout, text, error) : console_save(path, text, error)))
        return false;
    if (!format->has_notes)
        format_append_notes(notes, json_object_get(json_object_get(answer, "quality"), "notes"));
    fputs(notes->str, stderr);
    return true;
}
