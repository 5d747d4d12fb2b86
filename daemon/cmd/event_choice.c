#include "cmd/event_choice.h"

#include <string.h>

#include "collect/event_names.h"
#include "collect/uncore.h"
#include "model/each.h"
#include "model/error.h"
#include "model/formula.h"
#include "query/derived.h"

struct chooser {
    struct event_choice *choice;
    const char *sys_root;
    const struct event_group *traffic_group;
};

/* The event is the line's value. If the line has a name, the event gets it. */
static bool add_event(struct chooser *chooser, struct group_line line, const char *levels,
                      const char *const *others, GError **error)
{
    g_autofree char *whole = g_strconcat(line.value, levels, NULL);
    g_autofree char *name = line.name ? g_strconcat(line.name, levels, NULL) : NULL;
    struct event_spec spec = { 0 };

    if (!event_names_resolve(chooser->sys_root, whole, others, &spec, error))
        return false;
    spec.busy_hz = line.busy_hz;
    if (name && g_ascii_strcasecmp(name, spec.name) != 0)
        g_strlcpy(spec.name, name, sizeof spec.name);
    if (derived_name_is_taken(spec.name))
        return error_set(error, ERROR_INVALID, "`usage` has a column %s already", spec.name);
    return event_names_add(chooser->choice->counters, &spec, name != NULL, error);
}

static bool names_event(const struct event_group *group, const char *name)
{
    EACH (struct group_line, line, group->lines) {
        if (line->kind == GROUP_EVENT && (!name || g_ascii_strcasecmp(line->name, name) == 0))
            return true;
    }
    return false;
}

/* An input that the group does not name is an event's own name. */
static bool add_inputs(struct chooser *chooser, const struct event_group *group,
                       const char *formula, const char *levels, GError **error)
{
    g_autoptr(GArray) terms = formula_parse(formula, NULL);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    EACH (struct group_line, line, group->lines) {
        if (line->kind == GROUP_EVENT)
            g_ptr_array_add(names, (char *)line->name);
    }
    g_ptr_array_add(names, FORMULA_CPU_TIME);
    g_ptr_array_add(names, NULL);
    EACH (struct formula_term, term, terms) {
        if (g_ascii_strcasecmp(term->input, FORMULA_CPU_TIME) != 0 &&
            !names_event(group, term->input) &&
            !add_event(chooser, (struct group_line){ .name = term->input, .value = term->input },
                       levels, (const char **)names->pdata, error))
            return false;
    }
    return true;
}

static bool add_line(struct chooser *chooser, const struct event_group *group,
                     const struct group_line *line, const char *levels, GError **error)
{
    if (line->kind == GROUP_EVENT)
        return add_event(chooser, *line, levels, NULL, error);
    if (line->kind == GROUP_COLUMN)
        return add_inputs(chooser, group, line->value, levels, error);
    if (line->kind == GROUP_TRAFFIC && *levels)
        return error_set(error, ERROR_INVALID, "a socket's counters cannot tell %s apart", levels);
    if (line->kind == GROUP_TRAFFIC && chooser->traffic_group)
        return chooser->traffic_group == group ||
               error_set(error, ERROR_INVALID, "the group %s counts memory traffic already",
                         chooser->traffic_group->name);
    g_auto(GStrv) items = event_names_split(line->value);

    for (char **item = items; *item; item++) {
        if (line->kind == GROUP_EVENTS
                ? !add_event(chooser, (struct group_line){ .value = *item }, levels, NULL, error)
                : !uncore_resolve(chooser->sys_root, *item, line->way, chooser->choice->uncore,
                                  error))
            return false;
    }
    return true;
}

static void add_formulas(GArray *formulas, const struct event_group *group)
{
    EACH (struct group_line, line, group->lines) {
        struct formula formula = { line->name, line->value };
        bool is_new = line->kind == GROUP_COLUMN;

        EACH (struct formula, known, formulas)
            is_new &= known->column != formula.column || known->text != formula.text;
        if (is_new)
            g_array_append_val(formulas, formula);
    }
}

static bool add_group(struct chooser *chooser, const struct event_group *group, const char *levels,
                      GError **error)
{
    if (!group->lines)
        return error_set(error, ERROR_INVALID,
                         "the group %s is not defined for this CPU, %s; --groups FILE can add it",
                         group->name, group_file_cpu());
    EACH (struct group_line, line, group->lines) {
        if (!add_line(chooser, group, line, levels, error)) {
            g_prefix_error(error, "the group %s (%s: line %u): ", group->name, group->file,
                           line->number);
            return false;
        }
    }
    if (!chooser->traffic_group && chooser->choice->uncore->len)
        chooser->traffic_group = group;
    add_formulas(chooser->choice->formulas, group);
    return true;
}

static bool add_item(struct chooser *chooser, const GArray *groups, const char *item,
                     GError **error)
{
    g_autofree char *name = g_ascii_strdown(item, -1);
    const char *levels = event_names_take_levels(name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    g_strdelimit(name, " _", '-');
    EACH (struct event_group, group, groups) {
        if (g_str_equal(group->name, name))
            return add_group(chooser, group, levels, error);
        g_ptr_array_add(names, (char *)group->name);
    }
    g_ptr_array_add(names, NULL);
    return add_event(chooser, (struct group_line){ .value = item }, "", (const char **)names->pdata,
                     error);
}

bool event_choice_make(struct event_choice *choice, const GArray *groups, const char *sys_root,
                       const char *list, GError **error)
{
    struct chooser chooser = { choice, sys_root };
    g_auto(GStrv) items = event_names_split(list ?: "");

    *choice = (struct event_choice){
        .counters = list ? g_array_new(false, false, sizeof(struct event_spec)) : NULL,
        .uncore = g_array_new(false, false, sizeof(struct uncore_event)),
        .formulas = g_array_new(false, false, sizeof(struct formula)),
    };
    for (char **item = items; *item; item++) {
        if (!add_item(&chooser, groups, *item, error))
            return false;
    }
    /* A formula over events' own names holds however they came to be counted. */
    EACH (struct event_group, group, groups) {
        if (group->lines && !names_event(group, NULL))
            add_formulas(choice->formulas, group);
    }
    return true;
}

void event_choice_clear(struct event_choice *choice)
{
    g_clear_pointer(&choice->counters, g_array_unref);
    g_clear_pointer(&choice->uncore, g_array_unref);
    g_clear_pointer(&choice->formulas, g_array_unref);
}
