/* Declares each option once, and fills in struct settings from defaults, file and command line. */
#include "cmd/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/config_file.h"
#include "cmd/option_values.h"
#include "model/error.h"

#define DEFAULT_CONFIG "/etc/phasor/phasor.conf"
#define USERS (SETTINGS_DOCTOR + 1)
#define FOR(user) (1u << SETTINGS_##user)

#define FIELD(member, setter) .set = (setter), .offset_bytes = offsetof(struct settings, member)

static const struct option {
    const char *name, *value_name, *help;
    option_setter *set;
    size_t offset_bytes;
    const char *defaults[USERS];
    const char *implied; /* the value of an option that takes none */
    unsigned users;
    char letter;
    bool is_list; /* repeats add up; otherwise the last one counts */
} options[] = {
    /* The first row is the only one that is no key and sets no field. */
    { "config", "FILE", "Read settings from this file", .users = FOR(DAEMON),
      .defaults = { DEFAULT_CONFIG } },
    { "output", "FILE", "Write this file; %h, %r and %p are host, rank and pid",
      FIELD(output, option_set_text), .users = FOR(RUN), .letter = 'o' },
    { "agent", NULL, "Preload the wrappers that fit the program",
      FIELD(wrappers, option_set_wrappers), .users = FOR(RUN), .implied = "auto" },
    { "wrappers", "LIST", "Preload these: auto, mpi, shmem, openmp, pthread, kokkos, nvtx",
      FIELD(wrappers, option_set_wrappers), .users = FOR(RUN) | FOR(EXEC),
      .defaults = { [SETTINGS_EXEC] = "auto" }, .is_list = true },
    { "rate", "HZ", "Samples a second on each busy CPU", FIELD(rate_hz, option_set_rate),
      .users = FOR(DAEMON) | FOR(RUN), .defaults = { "99", "499" } },
    { "events", "LIST", "Events and groups beside CPU time, or none (default: what the node has)",
      FIELD(event_list, option_set_text), .users = FOR(DAEMON) | FOR(RUN) | FOR(DOCTOR),
      .is_list = true },
    { "groups", "FILE", "Add this file's groups of events (default: " GROUP_FILE_DEFAULT ")",
      FIELD(groups, option_set_text), .users = FOR(DAEMON) | FOR(RUN) | FOR(DOCTOR) },
    { "yield-to", "WHOM", "Leave the hardware counters to jobs, all or none that use them",
      FIELD(yield_rule, option_set_yield), .users = FOR(DAEMON), .defaults = { "jobs" } },
    { "sys-root", "DIR", "Look for energy meters and PMUs below this folder",
      FIELD(sys_root, option_set_text), .users = FOR(DAEMON) | FOR(RUN) | FOR(DOCTOR),
      .defaults = { "/sys", "/sys", [SETTINGS_DOCTOR] = "/sys" } },
    { "node", "NAME", "This node's name in answers (default: the host name)",
      FIELD(node, option_set_name), .users = FOR(DAEMON) | FOR(RUN) },
    { "db", "FILE", "Keep the store in this file", FIELD(db, option_set_text), .users = FOR(DAEMON),
      .defaults = { "/var/lib/phasor/phasor.db" } },
    { "max-size", "SIZE", "Keep the file below this size", FIELD(max_size_bytes, option_set_size),
      .users = FOR(DAEMON) | FOR(RUN), .defaults = { "2G", "1G" } },
    { "user", "NAME", "Do all that needs no root as this user (default: phasor)",
      FIELD(user, option_set_name), .users = FOR(DAEMON) },
    { "listen", "HOST:PORT", "Serve HTTP on this address, or none",
      FIELD(listen, option_set_listen), .users = FOR(DAEMON), .defaults = { "127.0.0.1:7427" } },
    { "admin-group", "NAME", "Let this group see every user's jobs",
      FIELD(admin_group, option_set_name), .users = FOR(DAEMON) },
};

static const struct program {
    const char *name, *arguments, *summary;
} programs[USERS] = {
    [SETTINGS_DAEMON] = { "phasord", NULL, "Watches every process on this node." },
    [SETTINGS_RUN] = { "phasor run", "-- COMMAND…", "Profiles one command and its children." },
    [SETTINGS_EXEC] = { "phasor exec", "-- COMMAND…",
                        "Runs a command with the wrappers preloaded, for a running daemon." },
    [SETTINGS_DOCTOR] = { "phasor doctor", NULL,
                          "Says what this node can measure, and how to get the rest." },
};

struct command_line {
    char **values[G_N_ELEMENTS(options)]; /* for each option, all that were given */
    gboolean flags[G_N_ELEMENTS(options)];
    gboolean wants_help, wants_version;
    int command_words; /* at the end of argv */
};

static void command_line_clear(struct command_line *given)
{
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        g_strfreev(given->values[i]);
}

static bool is_for(const struct option *option, enum settings_user user)
{
    return option->users & 1u << user;
}

static bool is_event_list(const struct option *option)
{
    return option->offset_bytes == offsetof(struct settings, event_list);
}

static bool apply(struct settings *settings, const struct option *option, const char *value,
                  GError **error)
{
    if (!*value)
        return error_set(error, ERROR_INVALID, "the value is empty; leave it out for the default");
    return option->set((char *)settings + option->offset_bytes, value, error);
}

static bool apply_entry(struct settings *settings, const struct config_entry *entry, GError **error)
{
    const char *keys[G_N_ELEMENTS(options)] = { NULL }, **next_key = keys;

    for (size_t i = 1; i < G_N_ELEMENTS(options); i++) {
        if (!is_for(&options[i], SETTINGS_DAEMON))
            continue;
        *next_key++ = options[i].name;
        if (strcmp(options[i].name, entry->key) != 0)
            continue;
        if (is_event_list(&options[i]))
            settings->event_list_line = entry->line;
        if (apply(settings, &options[i], entry->value, error))
            return true;
        g_prefix_error(error, "%s: ", entry->key);
        return false;
    }
    return error_set_unknown(error, "key", entry->key, keys);
}

static bool apply_text(struct settings *settings, const char *text, size_t size_bytes,
                       GError **error)
{
    g_autoptr(GPtrArray) entries = config_file_parse(text, size_bytes, "phasord", error);

    for (guint i = 0; entries && i < entries->len; i++) {
        const struct config_entry *entry = entries->pdata[i];

        if (!apply_entry(settings, entry, error)) {
            g_prefix_error(error, "line %u: ", entry->line);
            return false;
        }
    }
    return entries != NULL;
}

static const char *config_path(char **named)
{
    return named ? named[g_strv_length(named) - 1] : DEFAULT_CONFIG;
}

static bool apply_file(struct settings *settings, char **named, GError **error)
{
    const char *path = config_path(named);
    g_autofree char *shown = g_utf8_make_valid(path, -1);
    g_autoptr(GError) failure = NULL;
    g_autofree char *text = NULL;
    gsize size_bytes;

    if (!g_file_get_contents(path, &text, &size_bytes, &failure))
        return (!named && g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT)) ||
               error_set(error, ERROR_INVALID, "configuration: %s", failure->message);
    if (apply_text(settings, text, size_bytes, error))
        return true;
    g_prefix_error(error, "%s: ", shown);
    return false;
}

static bool apply_arguments(struct settings *settings, const struct command_line *given,
                            GError **error)
{
    for (size_t i = 1; i < G_N_ELEMENTS(options); i++) {
        char **values = given->values[i];

        if (given->flags[i])
            apply(settings, &options[i], options[i].implied, NULL);
        if (!values)
            continue;
        g_autofree char *value = options[i].is_list ? g_strjoinv(",", values)
                                                    : g_strdup(values[g_strv_length(values) - 1]);

        if (is_event_list(&options[i]))
            settings->event_list_line = 0;
        if (!apply(settings, &options[i], value, error)) {
            g_prefix_error(error, "--%s: ", options[i].name);
            return false;
        }
    }
    return true;
}

/* Last, since it depends on --groups and --sys-root. */
static bool choose_events(struct settings *settings, const char *config, GError **error)
{
    g_autoptr(GArray) groups = group_file_load(settings->groups, group_file_cpu(), error);
    g_autofree char *shown = g_utf8_make_valid(config, -1);

    if (!groups)
        return false;
    if (event_choice_make(&settings->events, groups, settings->sys_root, settings->event_list,
                          error))
        return true;
    if (settings->event_list_line)
        g_prefix_error(error, "%s: line %u: events: ", shown, settings->event_list_line);
    else
        g_prefix_error(error, "--events: ");
    return false;
}

/* Every value is taken as a file name, which GOption passes on whatever the locale. */
static GOptionContext *describe(enum settings_user user, struct command_line *given,
                                GPtrArray *helps)
{
    GOptionContext *context = g_option_context_new(programs[user].arguments);
    GOptionEntry entries[G_N_ELEMENTS(options) + 3] = { 0 }, *entry = entries;

    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        const struct option *option = &options[i];
        const char *usual = option->defaults[user];

        if (!is_for(option, user))
            continue;
        char *help = usual ? g_strdup_printf("%s (default: %s)", option->help, usual)
                           : g_strdup(option->help);

        g_ptr_array_add(helps, help);
        if (option->implied) {
            *entry++ =
                (GOptionEntry){ option->name, .arg_data = &given->flags[i], .description = help };
            continue;
        }
        *entry++ = (GOptionEntry){
            option->name, option->letter,    0, G_OPTION_ARG_FILENAME_ARRAY, &given->values[i],
            help,         option->value_name
        };
    }
    *entry++ = (GOptionEntry){ "version", .arg_data = &given->wants_version,
                               .description = "Print the version" };
    *entry++ = (GOptionEntry){ "help", 'h', .arg_data = &given->wants_help,
                               .description = "Print this text" };
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_set_summary(context, programs[user].summary);
    /* GOption's own --help prints question marks in the C locale. */
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, true);
    return context;
}

/* GOption names the word that it does not know only at the end of its message. */
static bool refuse_option(enum settings_user user, char **words, const char *message,
                          GError **error)
{
    g_autoptr(GPtrArray) choices = g_ptr_array_new_with_free_func(g_free);
    const char *word = "";

    for (; *words; words++)
        if (**words == '-' && strlen(*words) > strlen(word) && g_str_has_suffix(message, *words))
            word = *words;
    g_autofree char *name = g_strndup(word, strcspn(word, "="));

    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (is_for(&options[i], user))
            g_ptr_array_add(choices, g_strconcat("--", options[i].name, NULL));
    g_ptr_array_add(choices, g_strdup("--help"));
    g_ptr_array_add(choices, g_strdup("--version"));
    g_ptr_array_add(choices, NULL);
    return error_set_unknown(error, "option", name, (const char *const *)choices->pdata);
}

static bool read_arguments(enum settings_user user, int argc, char **argv,
                           struct command_line *given, GError **error)
{
    g_autoptr(GPtrArray) helps = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GOptionContext) context = describe(user, given, helps);
    g_auto(GStrv) rest = g_new0(char *, argc + 1);
    g_autoptr(GError) failure = NULL;

    for (int i = 0; i < argc; i++)
        rest[i] = g_strdup(argv[i]);
    g_set_prgname(programs[user].name);
    if (!g_option_context_parse_strv(context, &rest, &failure)) {
        if (g_error_matches(failure, G_OPTION_ERROR, G_OPTION_ERROR_UNKNOWN_OPTION))
            return refuse_option(user, rest, failure->message, error);
        return error_set(error, ERROR_INVALID, "%s", failure->message);
    }
    if (given->wants_help || given->wants_version) {
        g_autofree char *help = g_option_context_get_help(context, true, NULL);

        fputs(given->wants_help ? help : "phasor " PHASOR_VERSION "\n", stdout);
        exit(EXIT_SUCCESS);
    }
    /* GOption leaves the separator in when a later word starts with a dash. */
    given->command_words = g_strv_length(rest) - 1 - !g_strcmp0(rest[1], "--");
    if (programs[user].arguments && !given->command_words)
        return error_set(error, ERROR_INVALID,
                         "no command to profile; write `%s [OPTION…] -- COMMAND…`",
                         programs[user].name);
    if (!programs[user].arguments && given->command_words)
        return option_refuse(error, argv[argc - given->command_words],
                             "an option; --help lists them");
    return true;
}

bool settings_parse(struct settings *settings, enum settings_user user, int argc, char **argv,
                    GError **error)
{
    __attribute__((cleanup(command_line_clear))) struct command_line given = { 0 };

    *settings = (struct settings){ .node = g_utf8_make_valid(g_get_host_name(), -1) };
    for (size_t i = 1; i < G_N_ELEMENTS(options); i++)
        if (options[i].defaults[user])
            apply(settings, &options[i], options[i].defaults[user], NULL);

    if (!read_arguments(user, argc, argv, &given, error) ||
        (user == SETTINGS_DAEMON && !apply_file(settings, given.values[0], error)) ||
        !apply_arguments(settings, &given, error) ||
        (user != SETTINGS_EXEC && !choose_events(settings, config_path(given.values[0]), error))) {
        settings_clear(settings);
        return false;
    }
    if (given.command_words)
        settings->command = argv + argc - given.command_words;
    return true;
}

void settings_clear(struct settings *settings)
{
    event_choice_clear(&settings->events);
    g_free(settings->event_list);
    g_free(settings->groups);
    g_free(settings->sys_root);
    g_free(settings->node);
    g_free(settings->db);
    g_free(settings->user);
    g_free(settings->listen);
    g_free(settings->admin_group);
    g_free(settings->output);
    *settings = (struct settings){ 0 };
}
