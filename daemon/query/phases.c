/* The view `phases`: the exact calls and times that agents counted. */
#include "query/coverage.h"
#include "query/losses.h"
#include "query/scope.h"
#include "query/totals.h"

/* Ends the walk up a path in a damaged file. */
#define MAX_DEPTH 4096

/* The measures, which are also the sums of a group. */
enum {
    CALLS,
    WALL_S,
    SELF_S,
    BYTES,
    MIN_S,
    MEAN_S,
    MAX_S,
    MEASURES,
    THREADS = MEASURES,
    SUMS
};

static const struct column measures[MEASURES] = {
    [CALLS] = { "calls", TYPE_INTEGER, "phases that began" },
    [WALL_S] = { "wall_s", TYPE_DURATION_NS, "time with the phases inside, summed over threads" },
    [SELF_S] = { "self_s", TYPE_DURATION_NS, "time without the phases inside" },
    [BYTES] = { "bytes", TYPE_INTEGER, "bytes that the calls moved" },
    [MIN_S] = { "min_s", TYPE_DURATION_NS, "the least wall_s of one thread" },
    [MEAN_S] = { "mean_s", TYPE_DURATION_NS, "the mean wall_s of a thread" },
    [MAX_S] = { "max_s", TYPE_DURATION_NS, "the most wall_s of one thread" },
};

enum {
    TOTAL_NESTED_NS = TOTAL_AMOUNTS + BYTES + 1
};

/* Whether a phase around this one is in the same row, and so holds its time already. */
static bool is_enclosed(struct reading *reading, const struct entry *path)
{
    const struct entry *around = path;

    for (int depth = 0; around->owner && depth < MAX_DEPTH; depth++) {
        around = catalog_entry(reading, CATALOG_PATH, around->owner);
        if (around->label == path->label)
            return true;
    }
    return false;
}

/* The part of a total's wall_ns that no phase around it brings to the same row. */
static int64_t own_wall_ns(struct reading *reading, const struct scan *scan,
                           const struct series *series)
{
    int64_t wall_ns = scan_integer(scan, TOTAL_AMOUNTS + WALL_S);

    /* Only calls have a peer or a size, and they do not nest. */
    if (!series->is_enclosed ||
        (catalog_is_used(reading, CATALOG_PEER) && scan_integer(scan, TOTAL_PEER) >= 0) ||
        (catalog_is_used(reading, CATALOG_SIZE) && scan_integer(scan, TOTAL_SIZE_CLASS)))
        return wall_ns;
    if (!catalog_is_used(reading, CATALOG_SITE))
        return 0;
    int64_t nested_ns = scan_integer(scan, TOTAL_NESTED_NS);

    return nested_ns >= 0 && nested_ns < wall_ns ? wall_ns - nested_ns : 0;
}

/* Sums each thread's part of each row. Returns whether any of it has a site, peer or size. */
static bool sum_threads(struct reading *reading, const struct facts *facts, struct groups *threads)
{
    g_auto(Scan) scan = { 0 };
    bool has_details = false;

    for (scan_start(&scan, reading, facts, &reading->scope->plan); scan_next(&scan);) {
        struct series *series = catalog_series(reading, scan_integer(&scan, TOTAL_SERIES));
        struct group_key key;

        if (!series)
            continue;
        key = groups_key(reading, series, scan.window_s);
        if (facts->has_details && !totals_add_detail(reading, &scan, &key))
            continue;
        if (!series->group)
            series->is_enclosed = is_enclosed(reading, series->path);
        if (!series->group || series->group->key.time_s != key.time_s || facts->has_details) {
            key.part[0] = series->process->id;
            key.part[1] = series->thread->id;
            series->group = groups_find(threads, &key);
        }
        for (int sum = CALLS; sum <= BYTES; sum++)
            add_saturating(&series->group->sums[sum],
                           sum == WALL_S ? own_wall_ns(reading, &scan, series)
                                         : scan_integer(&scan, TOTAL_AMOUNTS + sum));
        if (facts->has_details && !has_details)
            has_details = scan_integer(&scan, TOTAL_SITE) || scan_integer(&scan, TOTAL_PEER) >= 0 ||
                          scan_integer(&scan, TOTAL_SIZE_CLASS);
    }
    return has_details;
}

static void add_thread(int64_t *row, const struct group *thread)
{
    int64_t wall_ns = thread->sums[WALL_S];

    for (int sum = CALLS; sum <= BYTES; sum++)
        add_saturating(&row[sum], thread->sums[sum]);
    /* Thread 0 stands for many. */
    if (!thread->key.part[1])
        return;
    row[MIN_S] = row[THREADS] ? MIN(row[MIN_S], wall_ns) : wall_ns;
    row[MAX_S] = MAX(row[MAX_S], wall_ns);
    add_saturating(&row[MEAN_S], wall_ns);
    row[THREADS]++;
}

static void fill(struct reading *reading)
{
    const struct facts facts = { "phase_total",
                                 TOTALS_COLUMNS ", calls, wall_ns, self_ns, bytes, nested_ns", NULL,
                                 1, .has_details = totals_are_detailed(reading) };
    g_auto(Groups) threads = { 0 };
    g_auto(Groups) rows = { 0 };

    scope_read(reading, &facts);
    coverage_read(reading);
    groups_init(&threads, reading, BYTES + 1);
    groups_init(&rows, reading, SUMS);
    bool has_details = sum_threads(reading, &facts, &threads);

    for (size_t i = 0; i < threads.all->len && !reading->error; i++)
        add_thread(groups_find_whole(&rows, threads.all->pdata[i])->sums, threads.all->pdata[i]);

    table_add_columns(reading->table, measures, MEASURES);
    for (size_t i = 0; i < rows.all->len; i++) {
        struct group *row = rows.all->pdata[i];
        struct value *values = groups_add_row(&rows, row);

        if (row->sums[THREADS])
            row->sums[MEAN_S] /= row->sums[THREADS];
        else
            reading_note(reading, "min_s, mean_s and max_s are null where every thread was too "
                                  "brief to tell apart");
        for (int measure = 0; measure < MEASURES; measure++)
            values[measure] = value_if(measure <= BYTES || row->sums[THREADS], row->sums[measure]);
    }
    if (!rows.all->len)
        reading_note(reading, "no agent counted such a phase; `usage by=phase` has those that are "
                              "inferred from stacks, for programs without the agent");
    coverage_note_source(reading, "agents", "phases were not collected");
    losses_report(reading, losses_of_selected, NULL);
    totals_note_unwrapped(reading, facts.has_details && !has_details);
}

const struct view view_phases = {
    .name = "phases",
    .summary = "Exact calls and time of the phases that programs mark, and of wrapped calls",
    .groups =
        DIMENSIONS_OF_TOTALS | DIMENSION_BIT(DIMENSION_SIZE_MAX) | DIMENSION_BIT(DIMENSION_TIME),
    .filters = DIMENSIONS_OF_TOTALS | DIMENSION_BIT(DIMENSION_WITHIN),
    .default_by = "phase",
    .default_sort = "-wall_s",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
