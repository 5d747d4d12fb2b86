/* The view `usage`: sampled CPU time, counters and energy, by any dimension. */
#include <string.h>

#include "model/each.h"
#include "query/coverage.h"
#include "query/forest.h"
#include "query/losses.h"
#include "query/places.h"
#include "query/sampled.h"
#include "query/scope.h"

enum {
    SAMPLES,
    CPU_S,
    IPC,
    ENERGY_J,
    ENERGY_WITH_IDLE_J,
    MEASURES
};

static const struct column measures[MEASURES] = {
    [SAMPLES] = { "samples", TYPE_INTEGER, "samples of CPU time" },
    [CPU_S] = { "cpu_s", TYPE_DURATION_NS, "CPU time; a column for each counted event follows" },
    [IPC] = { "ipc", TYPE_REAL, "instructions per cycle, where both are counted" },
    [ENERGY_J] = USAGE_ENERGY_COLUMN,
    [ENERGY_WITH_IDLE_J] = USAGE_ENERGY_WITH_IDLE_COLUMN,
};

/* A group's sums. */
struct sums {
    struct cpu_time time;
    int64_t counts[];
};

#define FUNCTION_COLUMNS USAGE_COLUMNS ", function"
#define USAGE_FUNCTION (USAGE_IDLE_UJ + 1)

static const struct facts plain_facts = { "usage", USAGE_COLUMNS, NULL, 1 };
static const struct facts thread_facts = {
    "function_usage", FUNCTION_COLUMNS, NULL, 10, true, 600
};
/* function_usage has no hours. */
static const struct facts thread_hour_facts = { "stack_usage", STACK_COLUMNS, ":step = 3600", 10,
                                                true };
static const struct facts line_facts = { "stack_usage", STACK_COLUMNS, NULL, 10, true, 600 };
/* These two together have the same sums in far fewer rows, without pid, rank, thread and CPU. */
static const struct facts program_facts = { "program_usage", FUNCTION_COLUMNS, NULL, 10, true };
static const struct facts sub_minute_facts = { "function_usage", FUNCTION_COLUMNS, ":step < 60", 10,
                                               true };

/* Gives the number of counters if there is none. */
static size_t counter_of_event(const GArray *counters, int64_t event)
{
    size_t i = 0;

    while (i < counters->len && g_array_index(counters, struct counter, i).event != event)
        i++;
    return i;
}

static size_t counter_of_name(const GArray *counters, const char *name)
{
    size_t i = 0;

    while (i < counters->len && strcmp(g_array_index(counters, struct counter, i).name, name) != 0)
        i++;
    return i;
}

/* The amount of a counter is in time->cpu_ns. */
static void add_amount(struct groups *groups, const struct group_key *key, uint64_t covered,
                       int64_t event, const struct cpu_time *time)
{
    const GArray *counters = groups->reading->coverage->counters;
    struct group *group = groups_find(groups, key);
    struct sums *sums = (struct sums *)group->sums;
    size_t counter = counter_of_event(counters, event);

    group->covered |= covered;
    if (!event)
        sampled_add_cpu_time(&sums->time, time);
    else if (counter < counters->len)
        add_saturating(&sums->counts[counter], time->cpu_ns);
}

static bool select_place(struct group_key *key, const struct place *place)
{
    key->labels[CATALOG_FUNCTION] = place->function_label;
    key->labels[CATALOG_LOCATION] = place->location_label;
    return place->is_selected;
}

/* Adds a row of stack_usage by the innermost frames of its stacks. */
static void add_leaves(struct groups *groups, struct forest *forest, const struct scan *scan,
                       int64_t node, struct group_key key, uint64_t covered)
{
    const struct tree *tree = forest_read_row(forest, scan, node);
    struct cpu_time rest = sampled_read_cpu_time(scan);
    int64_t event = scan_integer(scan, USAGE_EVENT);

    if (!tree)
        return;
    if (!forest->shares->len && select_place(&key, places_unsampled(groups->reading)))
        add_amount(groups, &key, covered, event, &rest);
    EACH (struct stack_share, share, forest->shares) {
        struct place **place = (struct place **)tree->marks + share->frame;
        struct cpu_time part = forest_take_share(&rest, share);

        if (!*place)
            *place = places_find(groups->reading, tree_frame(tree, share->frame)->location);
        if (select_place(&key, *place))
            add_amount(groups, &key, covered, event, &part);
    }
}

static void sum_rows(struct reading *reading, const struct facts *facts, struct groups *groups)
{
    g_auto(Forest) forest = { 0 };
    g_auto(Scan) scan = { 0 };

    if (facts->table == line_facts.table)
        forest_init(&forest, reading, sizeof(struct place *));
    for (sampled_start_scan(&scan, reading, facts); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, USAGE_SERIES));
        GBytes *cpu = series ? sampled_label_cpu(&scan) : NULL;

        if (!cpu)
            continue;
        struct group_key key = groups_key(reading, series, scan.window_s);
        uint64_t covered = COVERED_CPU_TIME |
                           coverage_of_window(reading->coverage, series->node->id, scan.window_s);

        key.labels[CATALOG_CPU] = cpu;
        if (forest.trees) {
            add_leaves(groups, &forest, &scan, series->node->id, key, covered);
            continue;
        }
        if (facts->has_functions) {
            key.labels[CATALOG_FUNCTION] =
                catalog_entry(reading, CATALOG_FUNCTION, scan_integer(&scan, USAGE_FUNCTION))
                    ->label;
            if (!key.labels[CATALOG_FUNCTION])
                continue;
        }
        struct cpu_time time = sampled_read_cpu_time(&scan);

        add_amount(groups, &key, covered, scan_integer(&scan, USAGE_EVENT), &time);
    }
}

/* Where the counters for ipc are, if there are both. */
struct ipc_counters {
    bool exist;
    size_t cycles, instructions;
};

static void add_columns(struct table *table, const GArray *counters, const struct ipc_counters *ipc)
{
    table_add_columns(table, measures, IPC);
    for (size_t i = 0; i < counters->len; i++) {
        struct column column = { g_array_index(counters, struct counter, i).name, TYPE_INTEGER,
                                 NULL };

        table_add_columns(table, &column, 1);
    }
    if (ipc->exist)
        table_add_columns(table, &measures[IPC], 1);
    table_add_columns(table, &measures[ENERGY_J], MEASURES - ENERGY_J);
}

static void write_values(struct value *values, const struct group *group, size_t counter_count,
                         const struct ipc_counters *ipc)
{
    const struct sums *sums = (const struct sums *)group->sums;
    struct value *counts;

    *values++ = value_integer(sums->time.samples);
    *values++ = value_if(group->covered & COVERED_CPU_TIME, sums->time.cpu_ns);
    counts = values;
    for (size_t i = 0; i < counter_count; i++)
        *values++ = value_if(group->covered >> i & 1 || sums->counts[i], sums->counts[i]);
    if (ipc->exist) {
        if (counts[ipc->instructions].is_set && sums->counts[ipc->cycles] > 0)
            *values =
                value_real((double)sums->counts[ipc->instructions] / sums->counts[ipc->cycles]);
        values++;
    }
    sampled_write_energy(values, &sums->time, group->covered);
}

static void write_table(struct reading *reading, const struct groups *groups)
{
    const GArray *counters = reading->coverage->counters;
    struct ipc_counters ipc = { .cycles = counter_of_name(counters, "cycles"),
                                .instructions = counter_of_name(counters, "instructions") };
    uint64_t given = 0, missing = 0;
    struct cpu_time total = { 0 };

    ipc.exist = ipc.cycles < counters->len && ipc.instructions < counters->len;
    add_columns(reading->table, counters, &ipc);
    for (size_t i = 0; i < groups->all->len && !reading->error; i++) {
        const struct group *group = groups->all->pdata[i];

        write_values(groups_add_row(groups, group), group, counters->len, &ipc);
        sampled_add_cpu_time(&total, &((const struct sums *)group->sums)->time);
        given |= group->covered;
        missing |= ~group->covered;
    }
    coverage_note_counters(reading, given, missing);
    sampled_report(reading, &total, given, missing);
}

static const struct facts *choose_facts(const struct request *request)
{
    if (request_uses(request, DIMENSION_LINE) || request_uses(request, DIMENSION_FILE))
        return &line_facts;
    if (!request_uses(request, DIMENSION_FUNCTION) && !request_uses(request, DIMENSION_MODULE))
        return &plain_facts;
    if (request_uses(request, DIMENSION_PID) || request_uses(request, DIMENSION_RANK) ||
        request_uses(request, DIMENSION_THREAD) || request_uses(request, DIMENSION_CPU))
        return &thread_facts;
    return &program_facts;
}

static bool keeps_counters(const struct plan *plan, const struct facts *facts)
{
    EACH (struct segment, segment, plan->segments) {
        if (facts->counters_up_to_s && segment->step_s > facts->counters_up_to_s)
            return false;
    }
    return true;
}

static void fill(struct reading *reading)
{
    const struct request *request = reading->request;
    struct facts facts = *choose_facts(request);
    g_auto(Groups) groups = { 0 };

    scope_read(reading, &facts);
    coverage_read(reading);
    coverage_read_counters(reading);
    coverage_read_energy(reading);
    if (!keeps_counters(&reading->scope->plan, &facts)) {
        facts.condition = "event = 0";
        coverage_drop_counters(
            reading, facts.table == line_facts.table
                         ? "counters are null, since they are no longer kept by line in this range"
                         : "counters are null, since by function they are no longer "
                           "kept for each pid, rank, thread and cpu in this range; "
                           "ask without those, or without function and module");
    }
    groups_init(&groups, reading,
                sizeof(struct sums) / sizeof(int64_t) + reading->coverage->counters->len);
    sum_rows(reading, &facts, &groups);
    if (choose_facts(request) == &program_facts)
        sum_rows(reading, &sub_minute_facts, &groups);
    if (choose_facts(request) == &thread_facts)
        sum_rows(reading, &thread_hour_facts, &groups);
    sampled_close_groups(&groups);
    write_table(reading, &groups);
    if (request_groups_by(request, DIMENSION_FUNCTION))
        reading_note(reading, "this is self time; `stacks by=function` adds inclusive time");
    losses_report(reading, losses_of_selected, NULL);
}

#define OF_USAGE (DIMENSIONS_OF_SAMPLES | DIMENSION_BIT(DIMENSION_FUNCTION))

const struct view view_usage = {
    .name = "usage",
    .summary = "Sampled CPU time, counters and energy",
    .groups = OF_USAGE | DIMENSION_BIT(DIMENSION_TIME),
    .filters = OF_USAGE | DIMENSION_BIT(DIMENSION_WITHIN),
    .default_by = "",
    .default_sort = "-cpu_s",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
