/* `phasor events`: lists this node's groups and events, and tries each with the caller's rights. */
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/console.h"
#include "cmd/event_choice.h"
#include "collect/event_names.h"
#include "collect/event_set.h"
#include "collect/uncore.h"
#include "model/each.h"
#include "model/formula.h"
#include "opener/descriptor.h"
#include "query/format.h"

#define TRIAL_RATE_HZ 99
#define TABLE_TEXT_WIDTH 100
#define TABLE_MAX_REASONS 8

struct listing {
    const char *sys_root;
    GArray *groups;
    GPatternSpec *pattern;
    const char *kind; /* if set, it selects in place of the pattern */
    struct opener *opener;
    struct cpu_kinds *cpu_kinds;
    json_t *rows;
    GHashTable *names; /* libpfm4 has several tables for one CPU, which repeat each other */
};

/* Opens the events as `phasor run` would. */
static bool try_events(struct listing *listing, const char *list, GError **error)
{
    g_auto(EventChoice) choice = { 0 };
    g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct source_row));

    if (!event_choice_make(&choice, listing->groups, listing->sys_root, list, error) ||
        !uncore_try(listing->opener, choice.uncore, error))
        return false;
    struct event_wish wish = { TRIAL_RATE_HZ,     choice.counters, getpid(), sched_getcpu(), 1,
                               listing->cpu_kinds };
    g_autoptr(GArray) events = event_set_choose(listing->opener, &wish, sources, error);

    return events != NULL;
}

static bool try_uncore(struct listing *listing, const char *name, GError **error)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct uncore_event));
    g_autofree char *text = g_strconcat("1 * ", name, NULL);

    return uncore_resolve(listing->sys_root, text, MEMORY_EITHER, events, error) &&
           uncore_try(listing->opener, events, error);
}

static bool matches(const struct listing *listing, const char *text)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);

    return g_pattern_match_string(listing->pattern, lower);
}

/* The kernel's refusals come after "cannot sample EVENT: ", which the row says already. */
static const char *reason_of(const GError *error)
{
    const char *colon = error->code == ERROR_DENIED ? strstr(error->message, ": ") : NULL;

    return colon ? colon + 2 : error->message;
}

static json_t *text_or_null(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

    return valid ? json_string(valid) : json_null();
}

static void add_row(void *data, const char *kind, const char *name, const char *description)
{
    struct listing *listing = data;
    g_autoptr(GError) error = NULL;

    if (listing->kind ? !g_str_equal(listing->kind, kind)
                      : !matches(listing, name) && !matches(listing, description ?: ""))
        return;
    if (!g_hash_table_add(listing->names, g_strdup(name)))
        return;
    (g_str_equal(kind, "uncore") ? try_uncore : try_events)(listing, name, &error);
    json_array_append_new(
        listing->rows, json_pack("{s:o, s:s, s:b, s:o, s:o}", "name", text_or_null(name), "kind",
                                 kind, "usable", !error, "description", text_or_null(description),
                                 "reason", text_or_null(error ? reason_of(error) : NULL)));
}

static void add_group(struct listing *listing, const struct event_group *group)
{
    g_autoptr(GString) description = g_string_new(group->lines ? group->summary : NULL);
    const char *separator = description->len ? ": " : "";

    for (guint i = 0; group->lines && i < group->lines->len; i++) {
        const struct group_line *line = &g_array_index(group->lines, struct group_line, i);

        if (line->kind != GROUP_COLUMN)
            continue;
        g_string_append_printf(description, "%s%s", separator, line->name);
        separator = ", ";
    }
    add_row(listing, "group", group->name, description->len ? description->str : NULL);
}

static const char *text_in(const json_t *row, const char *column)
{
    return json_string_value(json_object_get(row, column));
}

/* Hundreds of rows share a reason, so a table gives each once, below. */
static void note_reasons(const json_t *rows, json_t *notes)
{
    json_auto_t *names_by_reason = json_object();
    const char *reason;
    json_t *row, *names;
    size_t i;

    json_array_foreach(rows, i, row)
    {
        reason = text_in(row, "reason");
        if (reason && !json_object_get(names_by_reason, reason))
            json_object_set_new(names_by_reason, reason, json_array());
        if (reason)
            json_array_append(json_object_get(names_by_reason, reason),
                              json_object_get(row, "name"));
    }
    i = 0;
    json_object_foreach(names_by_reason, reason, names)
    {
        const char *first = json_string_value(json_array_get(names, 0));
        size_t others = json_array_size(names) - 1;

        if (i++ == TABLE_MAX_REASONS) {
            json_array_append_new(notes, json_string("`--format csv` has the other reasons"));
            break;
        }
        g_autofree char *note = others
                                    ? g_strdup_printf("%s and %zu more: %s", first, others, reason)
                                    : g_strdup_printf("%s: %s", first, reason);

        json_array_append_new(notes, json_string(note));
    }
}

static json_t *list(struct listing *listing)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *notes = json_array();

    listing->names = names;
    listing->rows = json_array();
    listing->cpu_kinds = cpu_kinds_read(listing->sys_root);
    EACH (struct event_group, group, listing->groups)
        add_group(listing, group);
    bool is_known = event_names_list(listing->sys_root, add_row, listing);

    cpu_kinds_free(listing->cpu_kinds);
    if (!json_array_size(listing->rows))
        json_array_append_new(notes, json_string("no event or group matches"));
    if (!is_known)
        json_array_append_new(notes,
                              json_string("libpfm4 does not know this CPU; raw codes such as "
                                          "r01c2 and PMU/event=0xc2,umask=0x01/ still work"));
    return json_pack("{s:[s, s, s, s, s], s:o, s:{s:s, s:o}}", "columns", "name", "kind", "usable",
                     "description", "reason", "rows", listing->rows, "quality", "cpu",
                     group_file_cpu(), "notes", notes);
}

static bool print(json_t *answer, const struct format *format, GError **error)
{
    json_t *columns = json_object_get(answer, "columns");
    json_t *notes = json_object_get(json_object_get(answer, "quality"), "notes");
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) aside = g_string_new(NULL);

    if (format == &formats[FORMAT_TABLE]) {
        g_autofree char *cpu = g_strconcat("groups are chosen for ", group_file_cpu(), NULL);

        json_array_append_new(notes, json_string(cpu));
        note_reasons(json_object_get(answer, "rows"), notes);
        json_array_remove(columns, json_array_size(columns) - 1);
        format_append_rows(text, answer, "", TABLE_TEXT_WIDTH);
    } else {
        format->write(text, answer);
    }
    if (format != &formats[FORMAT_JSON])
        format_append_notes(format->has_notes ? text : aside, notes);
    return console_write(stdout, text, error) && console_write(stderr, aside, error);
}

static bool run(const char *word, const char *format_name, const char *sys_root,
                const char *groups_path, GError **error)
{
    const struct format *format = format_find(format_name, error);

    if (!format)
        return false;
    if (format->write_profile)
        return error_set(error, ERROR_INVALID, "events are listed as table, json or csv");
    g_autoptr(GArray) groups = group_file_load(groups_path, group_file_cpu(), error);

    if (!groups)
        return false;
    g_autofree char *lower = g_ascii_strdown(word, -1);
    g_autofree char *valid = g_utf8_make_valid(lower, -1);
    g_autofree char *glob = g_strdup_printf(strpbrk(valid, "*?") ? "%s" : "*%s*", valid);
    g_autoptr(GPatternSpec) pattern = g_pattern_spec_new(glob);
    g_autoptr(Opener) opener = opener_new_local(sys_root);
    G_GNUC_UNUSED g_auto(Descriptor) disclaimer_fd = opener_disclaim_counters();
    const char *const kinds[] = { "group", "generic", "sysfs", "uncore", "libpfm4", NULL };
    const char *kind = g_strv_contains(kinds, valid) ? valid : NULL;
    json_auto_t *answer = list(&(struct listing){ sys_root, groups, pattern, kind, opener });

    return print(answer, format, error);
}

int command_events(int argc, char **argv, GError **error)
{
    g_autofree char *format = NULL;
    g_autofree char *sys_root = NULL;
    g_autofree char *groups = NULL;
    const GOptionEntry entries[] = {
        { "format", 0, 0, G_OPTION_ARG_FILENAME, &format, "table (default), json or csv", "NAME" },
        { "groups", 0, 0, G_OPTION_ARG_FILENAME, &groups,
          "Add this file's groups (default: " GROUP_FILE_DEFAULT ")", "FILE" },
        { "sys-root", 0, 0, G_OPTION_ARG_FILENAME, &sys_root,
          "Look for PMUs below this folder (default: /sys)", "DIR" },
        { 0 },
    };

    if (!console_parse(entries, "[PATTERN]", "Lists what --events can name on this node.",
                       "PATTERN is a part of a name or description, or all of one with * and ?;\n"
                       "or a kind: group, generic, sysfs, uncore or libpfm4.\n",
                       &argc, &argv, error))
        return console_exit_status(*error);
    if (argc > 2)
        error_set(error, ERROR_INVALID, "give one pattern, in quotes if it has spaces or a *");
    else
        run(argc > 1 ? argv[1] : "", format ?: "table", sys_root ?: "/sys", groups, error);
    return console_exit_status(*error);
}
