/* What --events asks for: its groups and events, as counters and formulas. */
#pragma once

#include "cmd/group_file.h"

struct event_choice {
    GArray *counters; /* struct event_spec; NULL for "what the node has" */
    GArray *uncore;   /* struct uncore_event */
    GArray *formulas; /* struct formula */
};

/* Takes the groups of group_file_load(), and a list that may be NULL. The caller clears the choice,
 * also after a failure. */
bool event_choice_make(struct event_choice *choice, const GArray *groups, const char *sys_root,
                       const char *list, GError **error);
void event_choice_clear(struct event_choice *choice);

typedef struct event_choice EventChoice;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EventChoice, event_choice_clear)
