/* `phasor query`: prints one view, from a file or a daemon. */
#include "query/query.h"
#include "cmd/client.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "model/units.h"
#include "store/file.h"

static void describe_column(GString *help, const struct column *column)
{
    g_string_append_printf(help, "  %-20s%s\n", column->name, column->summary);
}

static void describe_view(GString *help, const struct view *view)
{
    g_string_append_printf(help, "%s: %s.\n\nMeasures:\n", view->name, view->summary);
    for (size_t i = 0; i < view->measure_count; i++)
        describe_column(help, &view->measures[i]);
    g_string_append(help,
                    view->groups ? "\nDimensions, for by= and as filters:\n" : "\nFilters:\n");
    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if ((view->groups | view->filters) & DIMENSION_BIT(id))
            describe_column(help, &dimensions[id].column);
    }
    g_string_append(help, "\nParameters:\n");
    for (const struct parameter *parameter = request_parameters; parameter->name; parameter++) {
        if (parameter_fits(parameter, view))
            describe_column(help,
                            &(struct column){ parameter->name, TYPE_TEXT, parameter->summary });
    }
}

/* About the view that the arguments name, or else about all of them. */
static char *describe(const char *const *arguments)
{
    GString *help = g_string_new(NULL);

    for (const struct view *const *view = views; *view; view++) {
        if (g_strv_contains(arguments, (*view)->name)) {
            describe_view(help, *view);
            return g_string_free(help, false);
        }
    }
    g_string_append(help, "Views:\n");
    for (const struct view *const *view = views; *view; view++)
        describe_column(help, &(struct column){ (*view)->name, TYPE_TEXT, (*view)->summary });
    g_string_append(help, "\n`phasor query VIEW --help` lists a view's measures and dimensions.\n"
                          "For example: phasor query usage by=job,function from=-15m limit=20\n");
    return g_string_free(help, false);
}

static json_t *ask_file(const char *path, const struct request *request, GError **error)
{
    g_autoptr(sqlite3) db = store_open_to_read(path, error);

    return db ? query_answer(db, request, &(struct caller){ .is_administrator = true }, error)
              : NULL;
}

static json_t *ask_daemon(const char *url, const struct view *view, char **parameters,
                          GError **error)
{
    g_autoptr(GPtrArray) sent = g_ptr_array_new();
    json_auto_t *answer = NULL;

    /* The answer is formatted here, so that no server's bytes reach the terminal. */
    for (; *parameters; parameters++) {
        if (!g_str_has_prefix(*parameters, "format="))
            g_ptr_array_add(sent, *parameters);
    }
    g_ptr_array_add(sent, NULL);
    if (!url)
        url = g_getenv("PHASOR_URL");
    answer =
        client_get(url && *url ? url : NULL, view->name, (const char *const *)sent->pdata, error);
    if (answer && !json_is_array(json_object_get(answer, "rows"))) {
        error_set(error, ERROR_FAILED, "the server's answer has no rows, so it is not phasor's");
        return NULL;
    }
    return json_incref(answer);
}

static bool print(const json_t *answer, const struct format *format, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) notes = g_string_new(NULL);

    format->write(text, answer);
    if (!console_write(stdout, text, error))
        return false;
    if (!format->has_notes)
        format_append_notes(notes, json_object_get(json_object_get(answer, "quality"), "notes"));
    fputs(notes->str, stderr);
    return true;
}

/* The words are the view's name and its parameters. */
static bool run(char **words, const char *db, const char *url, const char *format_name,
                GError **error)
{
    const struct format *format = &formats[FORMAT_TABLE];
    g_autoptr(Request) request = NULL;
    json_auto_t *answer = NULL;
    const struct view *view;

    if (!words[0])
        return error_set(error, ERROR_INVALID, "name a view; `phasor query --help` lists them");
    if (db && url)
        return error_set(error, ERROR_INVALID, "give --db or --url, not both");
    view = request_find_view(words[0], error);
    if (view)
        request = request_parse(view, (const char *const *)words + 1, g_get_real_time() * NS_PER_US,
                                error);
    if (!request)
        return false;
    if (format_name || request->format)
        format = format_name ? format_find(format_name, error) : request->format;
    if (format)
        answer = db ? ask_file(db, request, error) : ask_daemon(url, view, words + 1, error);
    return answer && print(answer, format, error);
}

int command_query(int argc, char **argv, GError **error)
{
    g_autofree char *help = describe((const char *const *)argv);
    g_autofree char *db = NULL;
    g_autofree char *url = NULL;
    g_autofree char *format = NULL;
    const GOptionEntry entries[] = {
        { "db", 0, 0, G_OPTION_ARG_FILENAME, &db, "Read this file", "FILE" },
        { "url", 0, 0, G_OPTION_ARG_FILENAME, &url,
          "Ask this daemon, with PHASOR_TOKEN; default PHASOR_URL, then this node's", "URL" },
        { "format", 0, 0, G_OPTION_ARG_FILENAME, &format, "table (default), json or csv", "NAME" },
        { 0 },
    };

    if (console_parse(entries, "VIEW [NAME=VALUE...]", "Shows a view of what was measured.", help,
                      &argc, &argv, error)) {
        argv[argc] = NULL;
        run(argv + 1, db, url, format, error);
    }
    return console_exit_status(*error);
}
