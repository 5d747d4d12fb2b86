#include "symbols/states.h"

#include <string.h>

#include "model/each.h"
#include "model/hash.h"
#include "symbols/demangle.h"
#include "symbols/tail_calls.h"
#include "symbols/teams.h"
#include "symbols/walk.h"

#define FILE_SLOTS 256
#define PLACE_SLOTS 4096
#define STACK_SLOTS 8192
/* A thread or process that has shown nothing for one to two of these is forgotten. */
#define MEMORY_S 600

/* A slot of these caches holds whatever came to it last. Serials start at 1. */
struct file_slot {
    uint64_t serial;
    struct role role;
};

struct place {
    uint64_t serial, offset_bytes;
    uint64_t function; /* where it starts, or 0 for all of a file's nameless ones */
    struct role role;
};

struct stack_slot {
    uint64_t serial;
    struct walk walk;
};

struct states {
    struct binaries *binaries;
    struct phase_table *phases;
    struct teams *teams;
    /* STATE_MPI or STATE_SHMEM by process, for what only shows a transport; new, and older. */
    GHashTable *messaging, *earlier_messaging;
    int64_t forgot_s;
    struct file_slot files[FILE_SLOTS];
    struct place places[PLACE_SLOTS];
    struct stack_slot stacks[STACK_SLOTS];
};

struct states *states_new(struct binaries *binaries)
{
    struct states *states = g_new0(struct states, 1);

    states->binaries = binaries;
    states->phases = phase_table_new();
    states->teams = teams_new();
    states->messaging = g_hash_table_new(NULL, NULL);
    states->earlier_messaging = g_hash_table_new(NULL, NULL);
    return states;
}

void states_free(struct states *states)
{
    g_hash_table_unref(states->messaging);
    g_hash_table_unref(states->earlier_messaging);
    teams_free(states->teams);
    phase_table_free(states->phases);
    g_free(states);
}

static struct place look_up_place(struct states *states, const struct frame *frame,
                                  const struct code *code)
{
    struct file_slot *file = &states->files[code->serial % FILE_SLOTS];
    struct place place = { code->serial, frame_offset_bytes(frame) };
    const char *symbol =
        code->image ? image_symbol_at(code->image, place.offset_bytes, &place.function) : NULL;

    if (file->serial != code->serial)
        *file = (struct file_slot){ code->serial, runtimes_file_role(frame->mapping->path) };
    place.role = symbol ? runtimes_function_role(file->role, symbol) : file->role;
    if (!symbol)
        place.role.call = tail_calls_at(code->tail_calls, place.offset_bytes);
    return place;
}

/* Sets *is_loading if a later look may find more. */
static struct place find_place(struct states *states, const struct frame *frame, bool *is_loading)
{
    if (!frame->mapping)
        return (struct place){ .role = { RUNTIME_SYSTEM } };
    if (!strcmp(frame->mapping->path, MAPPING_KERNEL))
        return (struct place){ .function = 1, .role = { RUNTIME_SYSTEM, .is_kernel = true } };
    const struct code *code = binaries_code(states->binaries, frame->mapping);

    *is_loading |= !code;
    if (!code || !code->serial)
        return (struct place){ .function = (uintptr_t)frame->mapping,
                               .role = runtimes_file_role(frame->mapping->path) };
    uint64_t offset_bytes = frame_offset_bytes(frame);
    struct place *slot = &states->places[(offset_bytes + code->serial * 1021) % PLACE_SLOTS];

    if (slot->serial != code->serial || slot->offset_bytes != offset_bytes)
        *slot = look_up_place(states, frame, code);
    return *slot;
}

static struct walk walk_callers(struct states *states, const struct stack *callers)
{
    if (!callers)
        return (struct walk){ 0 };
    struct stack_slot *slot = &states->stacks[callers->serial % STACK_SLOTS];
    bool is_loading = false;

    if (slot->serial == callers->serial)
        return slot->walk;
    slot->walk = (struct walk){ .is_complete = callers->is_complete };
    for (unsigned i = callers->depth; i-- > 0;)
        walk_step(&slot->walk, find_place(states, &callers->frames[i], &is_loading).role,
                  states->phases);
    slot->serial = is_loading ? 0 : callers->serial;
    return slot->walk;
}

/* Appends those of the path's inferred phases that are of these families, and whose being around
 * the program's own code is as asked. */
/* NOLINTNEXTLINE(misc-no-recursion): paths have a limited depth. */
static struct phase_path *append_inferred(struct states *states, struct phase_path *to,
                                          const struct phase_path *path, unsigned families,
                                          bool is_around_code)
{
    if (!path)
        return to;
    bool runs_code = !strcmp(path->name, WALK_REGION_PHASE) || !strcmp(path->name, "omp_task");

    to = append_inferred(states, to, path->parent, families, is_around_code);
    if (path->origin != PHASE_INFERRED || !(phase_path_family(path) & families) ||
        runs_code != is_around_code)
        return to;
    return phase_table_child(states->phases, to, path->name, PHASE_INFERRED);
}

/* A program that names its phases gets just those. Otherwise stacks stand in for the wrappers that
 * it lacks: regions and tasks go around the wrapped calls, and the rest inside. */
static void set_inferred_path(struct states *states, struct code_row *row, struct phase_path *path)
{
    struct phase_path *exact = row->usage.series.path;
    unsigned wrapped = row->families | phase_path_family(exact);

    if (wrapped & FAMILY_OWN)
        return;
    if (wrapped || exact) {
        struct phase_path *around = append_inferred(states, NULL, path, ~wrapped, true);

        path = append_inferred(states, phase_table_nest(states->phases, around, exact), path,
                               ~wrapped, false);
    }
    row->usage.series.path = phase_path_ref(path);
    phase_path_unref(exact);
}

/* A worker is in a region even where its stack does not reach that far. */
static struct phase_path *within_region(struct states *states, struct phase_path *path)
{
    struct phase_path *region =
        phase_table_child(states->phases, NULL, WALK_REGION_PHASE, PHASE_INFERRED);
    const struct phase_path *outermost = path;

    while (outermost && outermost->parent)
        outermost = outermost->parent;
    return outermost == region ? path : phase_table_nest(states->phases, region, path);
}

static void judge(struct states *states, struct code_row *row, struct role leaf)
{
    struct series_key *series = &row->usage.series;
    void *process = GSIZE_TO_POINTER(series->process);
    struct walk walk = walk_callers(states, row->callers);

    walk_step(&walk, leaf, states->phases);
    series->state = walk_finish(&walk, states->phases);
    if (series->state == STATE_MPI || series->state == STATE_SHMEM) {
        g_hash_table_insert(states->messaging, process, GUINT_TO_POINTER(series->state));
    } else if (walk.is_transport) {
        void *known = g_hash_table_lookup(states->messaging, process)
                          ?: g_hash_table_lookup(states->earlier_messaging, process);

        series->state = known ? GPOINTER_TO_UINT(known) : series->state;
    }
    if (walk.origin != ORIGIN_UNKNOWN) {
        teams_learn(states->teams, row, walk.origin == ORIGIN_WORKER);
    } else if (teams_is_worker(states->teams, row)) {
        teams_learn(states->teams, row, true);
        walk.path = within_region(states, walk.path);
    }
    set_inferred_path(states, row, walk.path);
}

/* One thread in one function. With 64 bits, two in a window do not come out the same. */
static void *function_key(const struct code_row *row, const struct place *place)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t key = thread_key(row->usage.series.process, row->usage.series.tid);

    key = (key * odd + place->serial) * odd + place->function;
    return GSIZE_TO_POINTER(key);
}

static struct place leaf_place(struct states *states, const struct code_row *row)
{
    bool is_loading = false;

    return find_place(states, &row->leaf, &is_loading);
}

static bool is_counter_sample(const struct code_row *row)
{
    return row->usage.samples && row->usage.event != EVENT_CPU_CLOCK;
}

static void follow(struct states *states, struct code_row *row, const struct code_row *clock_row)
{
    row->usage.series.state = clock_row->usage.series.state;
    set_inferred_path(states, row, clock_row->usage.series.path);
}

/* A counter's sample has no callers, so it follows the thread's last clock sample in the same
 * function, or else a later one. */
static void judge_rows(struct states *states, struct window *window)
{
    g_autoptr(GHashTable) clock_rows = g_hash_table_new(NULL, NULL);
    bool has_counters = false;

    EACH (struct code_row, row, window->code)
        has_counters |= is_counter_sample(row);
    EACH (struct code_row, row, window->code) {
        if (!row->usage.samples)
            continue;
        struct place place = leaf_place(states, row);

        if (!is_counter_sample(row)) {
            row->function = hash_mix(place.serial, place.function);
            judge(states, row, place.role);
            if (has_counters)
                g_hash_table_insert(clock_rows, function_key(row, &place), row);
            continue;
        }
        const struct code_row *last = g_hash_table_lookup(clock_rows, function_key(row, &place));

        if (last)
            follow(states, row, last);
    }
    EACH (struct code_row, row, window->code) {
        if (!is_counter_sample(row) || row->usage.series.state != STATE_UNKNOWN)
            continue;
        struct place place = leaf_place(states, row);
        const struct code_row *later = g_hash_table_lookup(clock_rows, function_key(row, &place));

        if (later)
            follow(states, row, later);
        else
            judge(states, row, place.role);
    }
}

static void forget(struct states *states, int64_t time_s)
{
    if (phase_table_trim(states->phases))
        memset(states->stacks, 0, sizeof states->stacks);
    if (ABS(time_s - states->forgot_s) < MEMORY_S)
        return;
    states->forgot_s = time_s;
    teams_forget(states->teams, time_s - MEMORY_S);
    g_hash_table_unref(states->earlier_messaging);
    states->earlier_messaging = states->messaging;
    states->messaging = g_hash_table_new(NULL, NULL);
}

void states_assign(struct states *states, struct window *window)
{
    forget(states, window->time_s);
    judge_rows(states, window);
    teams_inherit(states->teams, window, states->phases);
}

char *states_name_function(void *states, const struct code_row *row)
{
    const struct mapping *mapping = row->leaf.mapping;

    if (!mapping || strcmp(mapping->path, MAPPING_KERNEL) == 0)
        return g_strdup(mapping ? MAPPING_KERNEL : "[unknown]");
    const struct code *code = binaries_code(((struct states *)states)->binaries, row->leaf.mapping);
    const char *slash = strrchr(mapping->path, '/');
    uint64_t start;
    const char *symbol = code && code->image
                             ? image_symbol_at(code->image, frame_offset_bytes(&row->leaf), &start)
                             : NULL;

    if (symbol)
        return demangle_name(symbol);
    return slash ? g_strdup_printf("[%s]", slash + 1)
                 : g_strdup(*mapping->path ? mapping->path : "[anonymous]");
}
