/* `phasor query`: prints one view, from a file or a daemon. */
#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/source.h"

static void describe_column(GString *help, const struct column *column)
{
    g_string_append_printf(help, "  %-24s %s\n", column->name, column->summary);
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

/* The words are the view's name and its parameters. */
static bool run(const struct source *source, char **words, const char *format_name, GError **error)
{
    g_autoptr(Request) request = NULL;
    const struct view *view;

    if (!words[0])
        return error_set(error, ERROR_INVALID, "name a view; `phasor query --help` lists them");
    view = request_find_view(words[0], error);
    if (view)
        request = source_parse(view, words + 1, format_name, error);
    return request && source_answer(source, request, words + 1, NULL, error);
}

int command_query(int argc, char **argv, GError **error)
{
    g_autofree char *help = describe((const char *const *)argv);
    g_auto(Source) source = { 0 };
    g_autofree char *format = NULL;
    const GOptionEntry entries[] = {
        SOURCE_OPTIONS(source),
        { "format", 0, 0, G_OPTION_ARG_FILENAME, &format, "table (default), json or csv", "NAME" },
        { 0 },
    };

    if (console_parse(entries, "VIEW [NAME=VALUE...]", "Shows a view of what was measured.", help,
                      &argc, &argv, error)) {
        argv[argc] = NULL;
        run(&source, argv + 1, format, error);
    }
    return console_exit_status(*error);
}
