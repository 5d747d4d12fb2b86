/* `phasor exec`: becomes a command, with the wrappers preloaded. */
#include <errno.h>
#include <unistd.h>

#include "cmd/child.h"
#include "cmd/commands.h"
#include "cmd/preload.h"
#include "cmd/settings.h"
#include "model/error.h"

int command_exec(int argc, char **argv, GError **error)
{
    __attribute__((cleanup(settings_clear))) struct settings settings = { 0 };

    if (!settings_parse(&settings, SETTINGS_EXEC, argc, argv, error))
        return EXIT_USAGE;
    g_set_prgname("phasor");
    if (!preload_prepare(settings.wrappers, settings.command, error))
        return EXIT_OWN_FAILURE;
    execvp(settings.command[0], settings.command);
    return child_fail_to_run(settings.command[0], error);
}
