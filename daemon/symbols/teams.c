#include "symbols/teams.h"

#include <string.h>

#include "model/each.h"
#include "symbols/walk.h"

#define INNER_NAMES_MAX 1024

/* A worker, a starter or both. */
struct member {
    int64_t seen_s;
    bool is_worker;
    uint32_t starter; /* its tid, or 0 if that is not known */
    /* The outermost phases that its own workers have opened, which lie inside its regions. */
    GHashTable *inner_names;
};

struct teams {
    GHashTable *members;
};

static void member_free(void *data)
{
    struct member *member = data;

    g_clear_pointer(&member->inner_names, g_hash_table_unref);
    g_free(member);
}

struct teams *teams_new(void)
{
    struct teams *teams = g_new(struct teams, 1);

    teams->members = g_hash_table_new_full(NULL, NULL, NULL, member_free);
    return teams;
}

void teams_free(struct teams *teams)
{
    g_hash_table_unref(teams->members);
    g_free(teams);
}

static struct member *find(const struct teams *teams, int64_t process, uint32_t tid)
{
    return g_hash_table_lookup(teams->members, GSIZE_TO_POINTER(thread_key(process, tid)));
}

static struct member *find_or_add(struct teams *teams, int64_t process, uint32_t tid,
                                  int64_t time_s)
{
    struct member *member = find(teams, process, tid);

    if (!member) {
        member = g_new0(struct member, 1);
        g_hash_table_insert(teams->members, GSIZE_TO_POINTER(thread_key(process, tid)), member);
    }
    member->seen_s = time_s;
    return member;
}

static struct member *find_worker(const struct teams *teams, int64_t process, uint32_t tid)
{
    struct member *member = find(teams, process, tid);

    return member && member->is_worker ? member : NULL;
}

void teams_learn(struct teams *teams, const struct code_row *row, bool is_worker)
{
    const struct series_key *series = &row->usage.series;
    struct member *member = is_worker && series->tid
                                ? find_or_add(teams, series->process, series->tid, row->time_s)
                                : find(teams, series->process, series->tid);

    if (member)
        member->is_worker = is_worker;
}

bool teams_is_worker(const struct teams *teams, const struct code_row *row)
{
    return find_worker(teams, row->usage.series.process, row->usage.series.tid);
}

/* The OpenMP wrapper has then given the thread its starter's phases already. */
static bool is_in_wrapped_region(const struct phase_path *path)
{
    while (path && (path->origin != PHASE_RUNTIME || strcmp(path->name, WALK_REGION_PHASE) != 0))
        path = path->parent;
    return path;
}

static void learn_inner_phase(struct teams *teams, int64_t process, const struct member *worker,
                              const struct phase_path *path, int64_t time_s)
{
    if (!worker || !worker->starter || !path || is_in_wrapped_region(path))
        return;
    struct member *starter = find_or_add(teams, process, worker->starter, time_s);

    while (path->parent)
        path = path->parent;
    if (!starter->inner_names)
        starter->inner_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_size(starter->inner_names) < INNER_NAMES_MAX &&
        !g_hash_table_contains(starter->inner_names, path->name))
        g_hash_table_add(starter->inner_names, g_strdup(path->name));
}

/* The part of a starter's path that was open when it started the region. */
static struct phase_path *around_region(const struct member *starter, struct phase_path *path)
{
    struct phase_path *around = path;

    for (; path; path = path->parent) {
        /* A wrapped call or a lock is its own thread's alone. */
        if (path->origin != PHASE_USER || (starter && starter->inner_names &&
                                           g_hash_table_contains(starter->inner_names, path->name)))
            around = path->parent;
    }
    return around;
}

/* A starter's own calls, waits and locks are not its workers'. */
static struct phase_path *named_part(struct phase_table *phases, struct phase_path *path)
{
    if (!path)
        return NULL;
    struct phase_path *parent = named_part(phases, path->parent);

    if (path->origin == PHASE_RUNTIME)
        return parent;
    return parent == path->parent ? path
                                  : phase_table_child(phases, parent, path->name, path->origin);
}

static const struct ancestor *first_ancestor(const struct window *window,
                                             const struct code_row *row)
{
    return &g_array_index(window->ancestors, struct ancestor, row->ancestors - 1);
}

static void inherit(struct teams *teams, struct window *window, struct code_row *row,
                    struct phase_table *phases)
{
    struct series_key *series = &row->usage.series;
    struct phase_path *own = series->path, *path = own;
    bool is_estimate = false;

    for (const struct ancestor *ancestor = first_ancestor(window, row);; ancestor++) {
        struct member *starter = find(teams, series->process, ancestor->tid);

        path = phase_table_nest(phases, named_part(phases, around_region(starter, ancestor->path)),
                                path);
        is_estimate |= ancestor->is_unplaced;
        if (starter)
            starter->seen_s = window->time_s;
        if (ancestor->is_last || !starter || !starter->is_worker)
            break;
    }
    series->path = phase_path_ref(path);
    phase_path_unref(own);
    window_add_loss(window, series->process, LOSS_FALLBACK_SAMPLES,
                    is_estimate && !row->is_unplaced);
}

void teams_inherit(struct teams *teams, struct window *window, struct phase_table *phases)
{
    if (!window->ancestors->len || !g_hash_table_size(teams->members))
        return;
    EACH (struct code_row, row, window->code) {
        const struct series_key *series = &row->usage.series;
        struct member *worker =
            row->ancestors ? find_worker(teams, series->process, series->tid) : NULL;

        if (worker) {
            worker->seen_s = window->time_s;
            worker->starter = first_ancestor(window, row)->tid;
        }
        /* An estimate may be of the phases of other short threads. */
        if (!row->is_unplaced)
            learn_inner_phase(teams, series->process, worker, series->path, window->time_s);
    }
    EACH (struct phase_row, row, window->phases)
        learn_inner_phase(teams, row->process, find_worker(teams, row->process, row->total.tid),
                          row->total.path, window->time_s);
    EACH (struct code_row, row, window->code) {
        if (row->ancestors && teams_is_worker(teams, row) &&
            !is_in_wrapped_region(row->usage.series.path))
            inherit(teams, window, row, phases);
    }
}

static gboolean is_stale(void *key, void *member, void *before_s)
{
    return ((struct member *)member)->seen_s < *(int64_t *)before_s;
}

void teams_forget(struct teams *teams, int64_t before_s)
{
    g_hash_table_foreach_remove(teams->members, is_stale, &before_s);
}
