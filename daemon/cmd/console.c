#include "cmd/console.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd/commands.h"
#include "query/format.h"

static bool refuse_option(const GOptionEntry *entries, const char *option, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *name = g_strndup(option, strcspn(option, "="));

    for (; entries->long_name; entries++)
        g_ptr_array_add(names, g_strconcat("--", entries->long_name, NULL));
    g_ptr_array_add(names, g_strdup("--help"));
    g_ptr_array_add(names, NULL);
    return error_set_unknown(error, "option", name, (const char *const *)names->pdata);
}

/* In the C locale GLib's own printing turns the help's ellipsis into a question mark. */
static void print_as_utf8(const char *text)
{
    fputs(text, stdout);
}

bool console_parse(const GOptionEntry *entries, const char *arguments, const char *summary,
                   const char *description, int *argc, char ***argv, GError **error)
{
    g_autofree char *program = g_strconcat("phasor ", (*argv)[0], NULL);
    g_autoptr(GOptionContext) context = g_option_context_new(arguments);
    g_autoptr(GError) failure = NULL;

    g_set_prgname(program);
    g_set_print_handler(print_as_utf8);
    g_option_context_set_summary(context, summary);
    g_option_context_set_description(context, description);
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_ignore_unknown_options(context, true);
    if (!g_option_context_parse(context, argc, argv, &failure))
        return error_set(error, ERROR_INVALID, "%s", failure->message);
    for (int i = 1; i < *argc; i++) {
        if (*(*argv)[i] == '-')
            return refuse_option(entries, (*argv)[i], error);
    }
    return true;
}

bool console_write(FILE *out, const GString *text, GError **error)
{
    return (fwrite(text->str, 1, text->len, out) == text->len && fflush(out) == 0) ||
           error_set_errno(error, "cannot write the output");
}

static bool is_database(const char *path)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic] = "";
    FILE *file = fopen(path, "re");
    bool has_start = file && fread(start, sizeof start, 1, file);

    if (file)
        fclose(file);
    return has_start && memcmp(start, magic, sizeof magic) == 0;
}

static bool write_in_place(const char *path, const GString *text, GError **error)
{
    FILE *file = fopen(path, "we");
    bool is_written;

    if (!file)
        return error_set_errno(error, "cannot write %s", path);
    is_written = console_write(file, text, error);
    fclose(file);
    return is_written;
}

bool console_save(const char *path, const GString *text, GError **error)
{
    g_autofree char *target = realpath(path, NULL);
    g_autoptr(GError) failure = NULL;
    struct stat old, ours;

    if (stat(path, &old) == 0) {
        /* As with /dev/stdout, where the shell may have opened it for appending. */
        if (fstat(fileno(stdout), &ours) == 0 && ours.st_dev == old.st_dev &&
            ours.st_ino == old.st_ino)
            return console_write(stdout, text, error);
        /* A device or a pipe must not be replaced. */
        if (!S_ISREG(old.st_mode) || !target)
            return write_in_place(path, text, error);
        if (is_database(path))
            return error_set(error, ERROR_INVALID, "%s is a database, and is left as it is", path);
        /* The new file is as private as the old one. */
        umask(~old.st_mode & ACCESSPERMS);
    }
    return g_file_set_contents(target ? target : path, text->str, text->len, &failure) ||
           error_set(error, ERROR_FAILED, "cannot write %s: %s", path, failure->message);
}

int console_exit_status(const GError *error)
{
    if (!error)
        return EXIT_SUCCESS;
    return g_error_matches(error, PHASOR_ERROR, ERROR_INVALID) ? EXIT_USAGE : EXIT_FAILURE;
}

/* A message can quote a process's name or a server's words. */
void console_print_error(const GError *error)
{
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", -1);
    g_autoptr(GString) text = g_string_new("phasor: ");

    for (char **line = lines; *line; line++) {
        format_append_printable(text, *line);
        g_string_append_c(text, '\n');
    }
    fputs(text->str, stderr);
}
