/* The view `phases`: the exact calls and times that agents counted. */
#include "model/units.h"
#include "query/coverage.h"
#include "query/energy_basis.h"
#include "query/losses.h"
#include "query/sampled.h"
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
    ENERGY_J,
    ENERGY_ERROR_J,
    ENERGY_PER_CALL_J,
    ENERGY_PER_CALL_ERROR_J,
    MEASURES,
    THREADS = MEASURES,
    SAMPLES,
    METERED_CALLS,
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
    [ENERGY_J] = { "energy_j", TYPE_ENERGY_UJ,
                   "estimated energy above idle, with the phases inside" },
    [ENERGY_ERROR_J] = USAGE_ENERGY_ERROR_COLUMN,
    [ENERGY_PER_CALL_J] = { "energy_per_call_j", TYPE_REAL,
                            "energy_j over the calls that were metered" },
    [ENERGY_PER_CALL_ERROR_J] = { "energy_per_call_error_j", TYPE_REAL, "its standard error" },
};

enum {
    TOTAL_NESTED_NS = TOTAL_AMOUNTS + BYTES + 1,
    TOTAL_ENERGY_UJ,
    TOTAL_ERROR_UJ,
    TOTAL_SAMPLES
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

/* Like wall_s, energy has the phases inside it, and is only counted once. */
static void add_energy(const struct scan *scan, const struct series *series, int64_t own_wall_ns)
{
    struct group *group = series->group;
    int64_t wall_ns = scan_integer(scan, TOTAL_AMOUNTS + WALL_S);
    double own = own_wall_ns == wall_ns ? 1 : CLAMP((double)own_wall_ns / wall_ns, 0, 1);
    static const int columns[][2] = { { ENERGY_J, TOTAL_ENERGY_UJ },
                                      { ENERGY_ERROR_J, TOTAL_ERROR_UJ },
                                      { SAMPLES, TOTAL_SAMPLES } };

    if (!(coverage_of_window(scan->reading->coverage, series->node->id, scan->window_s) &
          COVERED_ENERGY))
        return;
    group->covered = COVERED_ENERGY;
    add_saturating(&group->sums[METERED_CALLS], scan_integer(scan, TOTAL_AMOUNTS + CALLS));
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++) {
        int64_t amount = scan_integer(scan, columns[i][1]);

        add_saturating(&group->sums[columns[i][0]], own < 1 ? (int64_t)(own * amount) : amount);
    }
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
        int64_t wall_ns = own_wall_ns(reading, &scan, series);

        if (reading->coverage->anywhere & COVERED_ENERGY)
            add_energy(&scan, series, wall_ns);
        for (int sum = CALLS; sum <= BYTES; sum++)
            add_saturating(&series->group->sums[sum],
                           sum == WALL_S ? wall_ns : scan_integer(&scan, TOTAL_AMOUNTS + sum));
        if (facts->has_details && !has_details)
            has_details = scan_integer(&scan, TOTAL_SITE) || scan_integer(&scan, TOTAL_PEER) >= 0 ||
                          scan_integer(&scan, TOTAL_SIZE_CLASS);
    }
    return has_details;
}

static void add_thread(struct group *whole, const struct group *thread)
{
    int64_t *row = whole->sums, wall_ns = thread->sums[WALL_S];

    for (int sum = CALLS; sum <= BYTES; sum++)
        add_saturating(&row[sum], thread->sums[sum]);
    for (int sum = ENERGY_J; sum < SUMS; sum++)
        add_saturating(&row[sum], thread->sums[sum]);
    whole->covered |= thread->covered;
    /* Thread 0 stands for many. */
    if (!thread->key.part[1])
        return;
    row[MIN_S] = row[THREADS] ? MIN(row[MIN_S], wall_ns) : wall_ns;
    row[MAX_S] = MAX(row[MAX_S], wall_ns);
    add_saturating(&row[MEAN_S], wall_ns);
    row[THREADS]++;
}

static void write_energy(struct value *values, const struct group *row)
{
    const int64_t *sums = row->sums;
    struct cpu_time time = { sums[SAMPLES], .energy_uj = sums[ENERGY_J],
                             .error_uj = sums[ENERGY_ERROR_J] };
    double calls = sums[METERED_CALLS];

    /* Without a sample, all that is known is that it was brief. */
    if (!row->covered || (!sums[SAMPLES] && !sums[ENERGY_J]))
        return;
    values[ENERGY_J] = value_integer(sums[ENERGY_J]);
    values[ENERGY_ERROR_J] = sampled_energy_error(&time, false, row->covered);
    if (calls <= 0)
        return;
    values[ENERGY_PER_CALL_J] = value_real(sums[ENERGY_J] / calls / UJ_PER_J);
    values[ENERGY_PER_CALL_ERROR_J] = value_real(values[ENERGY_ERROR_J].integer / calls / UJ_PER_J);
}

static void fill(struct reading *reading)
{
    const struct facts facts = {
        "phase_total",
        TOTALS_COLUMNS ", calls, wall_ns, self_ns, bytes, nested_ns, energy_uj, error_uj, samples",
        NULL, 1, .has_details = totals_are_detailed(reading)
    };
    g_auto(Groups) threads = { 0 };
    g_auto(Groups) rows = { 0 };
    uint64_t given = 0, missing = 0;

    scope_read(reading, &facts);
    coverage_read(reading);
    coverage_read_energy(reading);
    groups_init(&threads, reading, SUMS);
    groups_init(&rows, reading, SUMS);
    bool has_details = sum_threads(reading, &facts, &threads);

    for (size_t i = 0; i < threads.all->len && !reading->error; i++)
        add_thread(groups_find_whole(&rows, threads.all->pdata[i]), threads.all->pdata[i]);

    table_add_columns(reading->table, measures, MEASURES);
    for (size_t i = 0; i < rows.all->len; i++) {
        struct group *row = rows.all->pdata[i];
        struct value *values = groups_add_row(&rows, row);

        if (row->sums[THREADS])
            row->sums[MEAN_S] /= row->sums[THREADS];
        else
            reading_note(reading, "min_s, mean_s and max_s are null where every thread was too "
                                  "brief to tell apart");
        for (int measure = 0; measure <= MAX_S; measure++)
            values[measure] = value_if(measure <= BYTES || row->sums[THREADS], row->sums[measure]);
        write_energy(values, row);
        if (row->covered && !values[ENERGY_J].is_set)
            reading_note(reading, "energy is null for phases in which no sample fell");
        given |= row->covered;
        missing |= ~row->covered;
    }
    if (given)
        energy_basis_report(reading, reading->coverage->domains, false);
    coverage_note_energy(reading, given, missing);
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
