/* The view `usage`: sampled CPU time, counters and energy, by any dimension. */
#include <string.h>

#include "model/each.h"
#include "model/energy.h"
#include "model/units.h"
#include "model/window.h"
#include "query/counter_quality.h"
#include "query/coverage.h"
#include "query/derived.h"
#include "query/forest.h"
#include "query/gpu_usage.h"
#include "query/losses.h"
#include "query/place_groups.h"
#include "query/sampled.h"
#include "query/scope.h"

enum {
    SAMPLES,
    CPU_S,
    DERIVED,
    ENERGY_J = DERIVED + DERIVED_COLUMN_COUNT,
    ENERGY_WITH_IDLE_J,
    ENERGY_ERROR_J,
    FIRST_OF_GPU,
    MEAN_W = FIRST_OF_GPU + GPU_MEASURES,
    MEAN_ERROR_W,
    MEASURES
};

static const struct column measures[MEASURES] = {
    [SAMPLES] = { "samples", TYPE_INTEGER, "samples of CPU time" },
    [CPU_S] = { "cpu_s", TYPE_DURATION_NS, "CPU time; a column for each counted event follows" },
    [DERIVED] = DERIVED_COLUMNS,
    [ENERGY_J] = USAGE_ENERGY_COLUMN,
    [ENERGY_WITH_IDLE_J] = USAGE_ENERGY_WITH_IDLE_COLUMN,
    [ENERGY_ERROR_J] = USAGE_ENERGY_ERROR_COLUMN,
    [FIRST_OF_GPU] = GPU_COLUMNS,
    [MEAN_W] = { "mean_w", TYPE_REAL, "with by=time: energy_j over the time that was metered" },
    [MEAN_ERROR_W] = { "mean_error_w", TYPE_REAL, "its standard error" },
};

/* A group's sums. */
struct sums {
    struct cpu_time time;
    struct gpu_sums gpu;
    uint64_t uncovered; /* what any of its windows lacks */
    int64_t counts[];   /* and then a struct derived_sums for each derived column */
};

static struct derived_sums *derived_sums_of(const struct reading *reading,
                                            const struct group *group)
{
    return (void *)&((struct sums *)group->sums)->counts[reading->coverage->counters->len];
}

#define FUNCTION_COLUMNS USAGE_COLUMNS ", function"
#define USAGE_FUNCTION (USAGE_ERROR_UJ + 1)

/* What a query reads: a table, and perhaps another for the tiers that the first one lacks. */
struct tables {
    struct facts first, second;
};

static const struct tables job_tables = { { "usage", JOB_USAGE_COLUMNS, NULL, 1 } };
static const struct tables plain_tables = { { "usage", USAGE_COLUMNS, NULL, 1 } };
static const struct tables thread_function_tables = {
    { "function_usage", FUNCTION_COLUMNS, NULL, 10, true, 600 },
    { "stack_usage", STACK_COLUMNS, ":step = 3600", 10, true },
};
static const struct tables thread_line_tables = { { "stack_usage", STACK_COLUMNS, NULL, 10, true,
                                                    600 } };
/* These have the same sums in far fewer rows, without pid, rank, thread and CPU. */
static const struct tables program_function_tables = {
    { "program_usage", FUNCTION_COLUMNS, NULL, 10, true },
    { "function_usage", FUNCTION_COLUMNS, ":step < 60", 10, true },
};
static const struct tables program_line_tables = {
    { "program_stacks", STACK_COLUMNS, NULL, 10, true },
    { "stack_usage", STACK_COLUMNS, ":step < 60", 10, true },
};

/* A measured row, or a part of one. */
struct amount {
    uint64_t covered;
    int64_t event;
    size_t counter;
    struct cpu_time time; /* for a counter, only samples and cpu_ns, which is its count */
};

static struct amount read_amount(const struct scan *scan, const struct series *series)
{
    struct coverage *coverage = scan->reading->coverage;
    struct amount amount = {
        .covered =
            COVERED_CPU_TIME | coverage_of_window(coverage, series->node->id, scan->window_s),
        .event = scan_integer(scan, USAGE_EVENT),
    };

    derived_enter(scan->reading->derived, series->node->id, scan->window_s);
    if (amount.event) {
        amount.counter = coverage_find_counter(coverage, amount.event);
        amount.time.samples = scan_integer(scan, USAGE_SAMPLES);
        amount.time.cpu_ns = scan_integer(scan, USAGE_AMOUNT);
    } else {
        amount.time = sampled_read_cpu_time(scan);
    }
    return amount;
}

static inline void add_amount(const struct reading *reading, struct group *group,
                              const struct amount *amount)
{
    struct sums *sums = (struct sums *)group->sums;

    group->covered |= amount->covered;
    sums->uncovered |= ~amount->covered;
    derived_add(reading->derived, derived_sums_of(reading, group),
                amount->event ? amount->counter : DERIVED_CPU_TIME, amount->time.samples,
                amount->time.cpu_ns);
    if (!amount->event) {
        sampled_add_cpu_time(&sums->time, &amount->time);
        coverage_add_work(reading->coverage, amount->time.cpu_ns);
    } else if (amount->counter < reading->coverage->counters->len) {
        add_saturating(&sums->counts[amount->counter], amount->time.cpu_ns);
    }
}

/* Adds a packed row by the innermost frames of its stacks. */
static void add_leaves(struct place_groups *finder, struct forest *forest, const struct scan *scan,
                       const struct series *series)
{
    struct reading *reading = scan->reading;
    const struct tree *tree = forest_read_row(forest, scan, series->node->id);
    struct amount amount = read_amount(scan, series);
    struct cpu_time rest = amount.time;

    if (!tree)
        return;
    if (!forest->shares->len && places_unsampled(reading)->is_selected)
        add_amount(reading, place_groups_find(finder, places_unsampled(reading)), &amount);
    EACH (struct stack_share, share, forest->shares) {
        struct place **place = (struct place **)tree->marks + share->frame;

        amount.time = forest_take_share(&rest, share);
        if (!*place)
            *place = places_find(reading, tree_frame(tree, share->frame)->location);
        if ((*place)->is_selected)
            add_amount(reading, place_groups_find(finder, *place), &amount);
    }
}

static void add_plain_row(struct groups *groups, const struct scan *scan,
                          const struct series *series, struct group_key *key, bool has_function)
{
    if (has_function) {
        key->labels[CATALOG_FUNCTION] =
            catalog_entry(scan->reading, CATALOG_FUNCTION, scan_integer(scan, USAGE_FUNCTION))
                ->label;
        if (!key->labels[CATALOG_FUNCTION])
            return;
    }
    struct amount amount = read_amount(scan, series);

    add_amount(scan->reading, groups_find(groups, key), &amount);
}

/* Rows of any table must come to one group where the request does not tell them apart. */
static struct group_key key_without_place(const struct scan *scan, const struct series *series)
{
    struct group_key key = groups_key(scan->reading, series, scan->window_s);
    const struct place *nowhere = places_unsampled(scan->reading);

    key.labels[CATALOG_FUNCTION] = nowhere->function_label;
    key.labels[CATALOG_LOCATION] = nowhere->location_label;
    return key;
}

static void sum_rows(struct reading *reading, const struct facts *facts, struct groups *groups)
{
    bool is_packed = strcmp(facts->columns, STACK_COLUMNS) == 0;
    g_auto(PlaceGroups) finder = { 0 };
    g_auto(Forest) forest = { 0 };
    g_auto(Scan) scan = { 0 };
    GBytes *no_gpu = catalog_entry_if_used(reading, CATALOG_GPU, GPU_NONE)->label;

    if (!no_gpu)
        return;
    if (is_packed) {
        place_groups_init(&finder, groups);
        forest_init(&forest, reading, sizeof(struct place *));
    }
    for (sampled_start_scan(&scan, reading, facts); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, USAGE_SERIES));
        GBytes *cpu = series ? sampled_label_cpu(&scan) : NULL;

        if (!cpu)
            continue;
        struct group_key key = key_without_place(&scan, series);

        key.labels[CATALOG_CPU] = cpu;
        key.labels[CATALOG_GPU] = no_gpu;
        if (is_packed) {
            place_groups_enter(&finder, &key);
            add_leaves(&finder, &forest, &scan, series);
        } else {
            add_plain_row(groups, &scan, series, &key, facts->has_functions);
        }
    }
}

/* A GPU's work joins the time that no sample showed, which has no CPU or function either. */
static struct gpu_sums *find_gpu_sums(const struct scan *scan, const struct series *series,
                                      GBytes *gpu, void *groups)
{
    struct reading *reading = scan->reading;
    struct group_key key = key_without_place(scan, series);
    struct group *group;

    key.labels[CATALOG_GPU] = gpu;
    key.labels[CATALOG_CPU] = catalog_entry_if_used(reading, CATALOG_CPU, CPU_NONE)->label;
    if (!key.labels[CATALOG_CPU] || !places_unsampled(reading)->is_selected)
        return NULL;
    group = groups_find(groups, &key);
    group->covered |=
        COVERED_CPU_TIME | coverage_of_window(reading->coverage, series->node->id, scan->window_s);
    return &((struct sums *)group->sums)->gpu;
}

static void add_columns(struct reading *reading)
{
    const GArray *counters = reading->coverage->counters;
    struct table *table = reading->table;

    table_add_columns(table, measures, DERIVED);
    for (size_t i = 0; i < counters->len; i++) {
        struct column column = { g_array_index(counters, struct counter, i).name, TYPE_INTEGER,
                                 NULL };

        table_add_columns(table, &column, 1);
    }
    derived_add_columns(reading->derived);
    table_add_columns(table, &measures[ENERGY_J], MEAN_W - ENERGY_J);
    if (reading->scope->has_steps)
        table_add_columns(table, &measures[MEAN_W], MEASURES - MEAN_W);
}

/* From the values that start with energy_j. */
static void write_power(const struct reading *reading, struct value *values, int64_t time_s)
{
    double metered_us = (double)coverage_step_metered_ns(reading->coverage, time_s) / NS_PER_US;

    if (metered_us <= 0 || !values->is_set)
        return;
    values[MEAN_W - ENERGY_J] = value_real(values->integer / metered_us);
    values[MEAN_ERROR_W - ENERGY_J] =
        value_real(values[ENERGY_ERROR_J - ENERGY_J].integer / metered_us);
}

/* A count is shown for whatever part was measured, but 0 only if all was. */
static void settle_counters(struct group *group, size_t counter_count)
{
    const struct sums *sums = (const struct sums *)group->sums;

    for (size_t i = 0; i < counter_count; i++) {
        if (sums->counts[i])
            group->covered |= UINT64_C(1) << i;
        else
            group->covered &= ~(sums->uncovered & UINT64_C(1) << i);
    }
}

static void write_values(struct reading *reading, struct value *values, const struct group *group,
                         struct gpu_gaps *gaps)
{
    const struct sums *sums = (const struct sums *)group->sums;

    *values++ = value_integer(sums->time.samples);
    *values++ = value_if(group->covered & COVERED_CPU_TIME, sums->time.cpu_ns);
    for (size_t i = 0; i < reading->coverage->counters->len; i++)
        *values++ = value_if(group->covered >> i & 1, sums->counts[i]);
    derived_write(reading->derived, derived_sums_of(reading, group), sums->uncovered, values);
    values += derived_count(reading->derived);
    sampled_write_energy(reading->request, values, &sums->time, group->covered);
    gpu_usage_add_energy(&sums->gpu, &values[0], &values[1], &values[2]);
    gpu_usage_write(&sums->gpu, values + FIRST_OF_GPU - ENERGY_J, gaps);
    if (reading->scope->has_steps)
        write_power(reading, values, group->key.time_s);
}

static void write_table(struct reading *reading, const struct groups *groups)
{
    uint64_t given = 0, missing = 0;
    struct cpu_time total = { 0 };
    struct gpu_gaps gaps = { 0 };

    add_columns(reading);
    for (size_t i = 0; i < groups->all->len && !reading->error; i++) {
        struct group *group = groups->all->pdata[i];

        group->covered |= ((struct sums *)group->sums)->gpu.is_in_total ? COVERED_ENERGY : 0;
        settle_counters(group, reading->coverage->counters->len);
        write_values(reading, groups_add_row(groups, group), group, &gaps);
        sampled_add_cpu_time(&total, &((const struct sums *)group->sums)->time);
        given |= group->covered;
        missing |= ~group->covered;
    }
    counter_quality_report(reading, given, missing);
    sampled_report(reading, &total, given, missing);
    gpu_usage_report(reading, &gaps);
}

static const struct tables *choose_tables(const struct request *request)
{
    bool needs_threads = sampled_needs_threads(request);

    if (request_uses(request, DIMENSION_LINE) || request_uses(request, DIMENSION_FILE))
        return needs_threads ? &thread_line_tables : &program_line_tables;
    if (request_uses(request, DIMENSION_FUNCTION) || request_uses(request, DIMENSION_MODULE))
        return needs_threads ? &thread_function_tables : &program_function_tables;
    return sampled_is_by_job(request) ? &job_tables : &plain_tables;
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
    const struct tables *tables = choose_tables(request);
    struct facts facts = tables->first;
    g_auto(Groups) groups = { 0 };

    scope_read(reading, &facts);
    coverage_read(reading);
    coverage_read_counters(reading);
    coverage_read_energy(reading);
    if (!keeps_counters(&reading->scope->plan, &facts)) {
        facts.condition = "event = 0";
        coverage_drop_counters(reading,
                               "counters are null, since by function and line they are no "
                               "longer kept for each pid, rank, thread and cpu in this range; "
                               "ask without those, or without function, module, line and file");
    }
    reading->derived = derived_new(reading);
    size_t derived_bytes = derived_count(reading->derived) * sizeof(struct derived_sums);

    groups_init(&groups, reading,
                (sizeof(struct sums) + derived_bytes) / sizeof(int64_t) +
                    reading->coverage->counters->len);
    sum_rows(reading, &facts, &groups);
    if (tables->second.table)
        sum_rows(reading, &tables->second, &groups);
    gpu_usage_sum(reading, find_gpu_sums, &groups);
    sampled_close_groups(&groups);
    write_table(reading, &groups);
    if (request_groups_by(request, DIMENSION_FUNCTION))
        reading_note(reading, "this is self time; `stacks by=function` adds inclusive time");
    losses_report(reading, losses_of_selected, NULL);
}

#define OF_USAGE                                                                                   \
    (DIMENSIONS_OF_SAMPLES | DIMENSION_BIT(DIMENSION_FUNCTION) | DIMENSION_BIT(DIMENSION_GPU))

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
