/* What the subcommands that read share: their options, their output and their exit status. */
#pragma once

#include <stdio.h>

#include "model/error.h"

/* Leaves the other arguments in argv, from argv[1]. --help prints and exits. */
bool console_parse(const GOptionEntry *entries, const char *arguments, const char *summary,
                   const char *description, int *argc, char ***argv, GError **error);

bool console_write(FILE *out, const GString *text, GError **error);
/* Leaves a whole file or the old one. It refuses to replace a store. */
bool console_save(const char *path, const GString *text, GError **error);

void console_print_error(const GError *error);

/* For a command's error, which may be NULL. */
int console_exit_status(const GError *error);
