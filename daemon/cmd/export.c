/* `phasor export`: writes stacks for other tools. */
#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/source.h"

static const char help[] =
    "NAME=VALUE are those of `phasor query stacks`; the dimensions of by= become labels.\n"
    "For example: phasor export job=4711 by=rank,phase --format pprof -o job.pb.gz\n";

static bool run(const struct source *source, char **parameters, const char *format_name,
                const char *path, GError **error)
{
    const struct format *format = format_name ? format_find(format_name, NULL) : NULL;
    g_autoptr(Request) request = NULL;

    if (format_name && !(format && format->write_profile))
        return error_set(error, ERROR_INVALID,
                         "cannot export as “%s”; the formats are pprof and folded", format_name);
    request = source_parse(&view_stacks, parameters, format_name, error);
    if (request && !request_is_for_profile(request))
        return error_set(error, ERROR_INVALID, "give --format pprof or --format folded");
    return request && source_answer(source, request, parameters, path, error);
}

int command_export(int argc, char **argv, GError **error)
{
    g_auto(Source) source = { 0 };
    g_autofree char *format = NULL;
    g_autofree char *path = NULL;
    const GOptionEntry entries[] = {
        SOURCE_OPTIONS(source),
        { "format", 0, 0, G_OPTION_ARG_FILENAME, &format, "pprof or folded", "NAME" },
        { "output", 'o', 0, G_OPTION_ARG_FILENAME, &path,
          "Write this file; default -, which is standard output", "FILE" },
        { 0 },
    };

    if (console_parse(entries, "[NAME=VALUE...]", "Writes sampled stacks for other tools.", help,
                      &argc, &argv, error)) {
        argv[argc] = NULL;
        run(&source, argv + 1, format, path, error);
    }
    return console_exit_status(*error);
}
