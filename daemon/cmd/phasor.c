/* The program `phasor`: finds the subcommand and prints its error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/commands.h"
#include "cmd/console.h"

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv, GError **error);
} commands[] = {
    { "run", "profile one command and its children, with no daemon", command_run },
    { "exec", "run a command with the wrappers preloaded, for the daemon", command_exec },
    { "query", "show a view of what was measured", command_query },
    { "export", "write stacks for pprof or a flame graph", command_export },
    { "pause", "have the daemon close its hardware counters and release the GPUs", command_pause },
    { "resume", "end a pause", command_resume },
    { "token", "print a token for the daemon's TCP port", command_token },
    { "events", "list the counters and groups that --events can name", command_events },
    { "doctor", "say what this node can measure, and how to get the rest", command_doctor },
};

static void print_help(FILE *out)
{
    fputs("Usage: phasor COMMAND [ARGUMENT...]\n\nCommands:\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`phasor COMMAND --help` describes one, and `phasor --version` prints the version.\n",
          out);
}

static int dispatch(int argc, char **argv, GError **error)
{
    const char *names[G_N_ELEMENTS(commands) + 1] = { 0 };

    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("phasor " PHASOR_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(commands[i].name, argv[0]) == 0)
            return commands[i].run(argc, argv, error);
        names[i] = commands[i].name;
    }
    if (*argv[0] == '-')
        error_set_unknown(error, "option", argv[0],
                          (const char *[]){ "--help", "--version", NULL });
    else
        error_set_unknown(error, "command", argv[0], names);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    int status;

    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    status = dispatch(argc - 1, argv + 1, &error);
    if (error)
        console_print_error(error);
    return status;
}
