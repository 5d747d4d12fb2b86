/* The subcommands of `phasor`. Each gets its own name as argv[0] and returns the exit status; if it
 * sets the error, main prints it. */
#pragma once

#include <glib.h>

#define EXIT_USAGE 2

int command_run(int argc, char **argv, GError **error);
int command_exec(int argc, char **argv, GError **error);
int command_query(int argc, char **argv, GError **error);
int command_export(int argc, char **argv, GError **error);
int command_pause(int argc, char **argv, GError **error);
int command_resume(int argc, char **argv, GError **error);
int command_token(int argc, char **argv, GError **error);
int command_events(int argc, char **argv, GError **error);
int command_doctor(int argc, char **argv, GError **error);
