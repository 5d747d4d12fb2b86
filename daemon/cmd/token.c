/* `phasor token`: gets a token for the caller from this node's daemon. */
#include "http/token.h"
#include "cmd/client.h"
#include "cmd/commands.h"
#include "cmd/console.h"
#include "query/format.h"

static bool print_token(const char *lifetime, GError **error)
{
    g_autofree char *parameter = lifetime ? g_strconcat("lifetime=", lifetime, NULL) : NULL;
    json_auto_t *answer = client_get(NULL, "token", (const char *[]){ parameter, NULL }, error);
    const char *token = json_string_value(json_object_get(answer, "token"));
    g_autoptr(GString) line = g_string_new(NULL);

    if (!answer)
        return false;
    if (!token)
        return error_set(error, ERROR_FAILED, "the daemon's answer has no token");
    format_append_printable(line, token);
    return console_write(stdout, g_string_append_c(line, '\n'), error);
}

int command_token(int argc, char **argv, GError **error)
{
    g_autofree char *lifetime = NULL;
    const GOptionEntry entries[] = {
        { "lifetime", 0, 0, G_OPTION_ARG_FILENAME, &lifetime,
          "How long it is valid, such as 8h; default " G_STRINGIFY(TOKEN_DEFAULT_LIFETIME_DAYS) "d",
          "TIME" },
        { 0 },
    };

    if (!console_parse(entries, NULL, "Prints a token that names you on this node's TCP port.",
                       NULL, &argc, &argv, error))
        return console_exit_status(*error);
    if (argc > 1)
        error_set(error, ERROR_INVALID, "unexpected argument “%s”; a token is always the caller's",
                  argv[1]);
    else
        print_token(lifetime, error);
    return console_exit_status(*error);
}
