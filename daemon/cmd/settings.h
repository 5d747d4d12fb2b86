/* The collectors' options, from the command line and phasord's configuration file. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "cmd/event_choice.h"
#include "collect/custody.h"

enum settings_user {
    SETTINGS_DAEMON,
    SETTINGS_RUN,
    SETTINGS_EXEC,
    SETTINGS_DOCTOR,
};

/* Checked, with the defaults filled in. */
struct settings {
    unsigned rate_hz;
    struct event_choice events;
    char *event_list, *groups; /* what those were made from; NULL unless given */
    unsigned event_list_line;  /* in the configuration file */
    char *sys_root;
    char *node;
    uint64_t max_size_bytes;

    /* phasord */
    enum yield_rule yield_rule;
    char *db;
    char *user;        /* NULL unless given */
    char *listen;      /* HOST:PORT, or NULL for `none` */
    char *admin_group; /* NULL unless given */

    /* phasor run and phasor exec */
    unsigned wrappers; /* for preload_prepare(), or 0 */
    char *output;      /* NULL unless given; % is not expanded yet */
    char **command;    /* points into argv */
};

/* argv[0] is the program or subcommand. --help and --version print and exit. */
bool settings_parse(struct settings *settings, enum settings_user user, int argc, char **argv,
                    GError **error);
void settings_clear(struct settings *settings);
