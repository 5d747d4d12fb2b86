/* `phasor pause` and `phasor resume`: have this node's daemon let go of counters and GPUs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/child.h"
#include "cmd/client.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "http/pauses.h"
#include "query/format.h"

static void add_parameter(GPtrArray *parameters, const char *name, const char *value)
{
    if (value)
        g_ptr_array_add(parameters, g_strconcat(name, "=", value, NULL));
}

/* Gives null if no daemon runs, since nothing is held then: a job's script must not fail on it. */
static json_t *ask(const char *route, GPtrArray *parameters, GError **error)
{
    g_autoptr(GError) failure = NULL;

    g_ptr_array_add(parameters, NULL);
    json_t *answer = client_post(route, (const char *const *)parameters->pdata, &failure);

    if (g_error_matches(failure, PHASOR_ERROR, ERROR_NOT_FOUND)) {
        g_prefix_error(&failure, "nothing to %s: ", route);
        console_print_error(failure);
        return json_null();
    }
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return answer;
}

static bool is_true(const json_t *answer, const char *key)
{
    return json_is_true(json_object_get(answer, key));
}

static bool print_paused(const json_t *answer, GError **error)
{
    g_autoptr(GString) line = g_string_new("paused until ");

    format_append_printable(line, json_string_value(json_object_get(answer, "until")) ?: "?");
    g_string_append(line, is_true(answer, "gpus_released")
                              ? ": phasord holds no hardware counter and no GPU\n"
                              : ": phasord holds no hardware counter; only an administrator's "
                                "pause releases the GPUs\n");
    return console_write(stdout, line, error);
}

int command_pause(int argc, char **argv, GError **error)
{
    g_autoptr(GPtrArray) parameters = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *duration = NULL;
    g_autofree char *name = NULL;
    const GOptionEntry entries[] = {
        { "for", 0, 0, G_OPTION_ARG_FILENAME, &duration,
          "Resume after this long, such as 90s or 8h; "
          "default " G_STRINGIFY(PAUSE_DEFAULT_HOURS) "h, or when the command ends",
          "TIME" },
        { "name", 0, 0, G_OPTION_ARG_FILENAME, &name, "Tells it from your other pauses", "NAME" },
        { 0 },
    };
    int own = 1;

    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    char **command = own < argc ? argv + own + 1 : NULL;

    if (!console_parse(entries, "[-- COMMAND…]",
                       "Has phasord close its hardware counters and release the GPUs. It goes on "
                       "sampling CPU time.",
                       NULL, &own, &argv, error))
        return console_exit_status(*error);
    if (own > 1 || (command && !*command)) {
        error_set(error, ERROR_INVALID, "a command follows `--`, and a time follows --for");
        return EXIT_USAGE;
    }
    add_parameter(parameters, "for", duration);
    add_parameter(parameters, "name", name);
    add_parameter(parameters, "until", command ? "exit" : NULL);
    json_auto_t *answer = ask("pause", parameters, error);

    if (command && !answer)
        return EXIT_OWN_FAILURE;
    if (command) {
        /* The pause is our pid's, however the command ends. */
        execvp(command[0], command);
        return child_fail_to_run(command[0], error);
    }
    if (json_is_object(answer))
        print_paused(answer, error);
    return console_exit_status(*error);
}

static bool print_resumed(const json_t *answer, GError **error)
{
    bool has_ended = json_integer_value(json_object_get(answer, "ended"));
    g_autoptr(GString) line = g_string_new(NULL);

    if (!is_true(answer, "paused"))
        g_string_assign(line, has_ended ? "resumed\n" : "phasord was not paused\n");
    else
        g_string_printf(line, "%s; phasord stays paused until the other pauses end\n",
                        has_ended ? "your pause has ended" : "you have no such pause");
    return console_write(stdout, line, error);
}

int command_resume(int argc, char **argv, GError **error)
{
    g_autoptr(GPtrArray) parameters = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *name = NULL;
    gboolean ends_all = false;
    const GOptionEntry entries[] = {
        { "name", 0, 0, G_OPTION_ARG_FILENAME, &name, "End your pause of this name", "NAME" },
        { "all", 0, 0, G_OPTION_ARG_NONE, &ends_all, "End everyone's; for administrators" },
        { 0 },
    };

    if (!console_parse(entries, NULL, "Ends your pause. phasord resumes when none is left.", NULL,
                       &argc, &argv, error))
        return console_exit_status(*error);
    if (argc > 1) {
        error_set(error, ERROR_INVALID, "unexpected argument “%s”; a name follows --name", argv[1]);
        return EXIT_USAGE;
    }
    add_parameter(parameters, "name", name);
    add_parameter(parameters, "all", ends_all ? "true" : NULL);
    json_auto_t *answer = ask("resume", parameters, error);

    if (json_is_object(answer))
        print_resumed(answer, error);
    return console_exit_status(*error);
}
