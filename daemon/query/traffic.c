/* The view `traffic`: the messages and bytes that wrapped calls moved, and to whom. */
#include "query/coverage.h"
#include "query/losses.h"
#include "query/scope.h"
#include "query/totals.h"

enum {
    CALLS,
    BYTES,
    MEASURES
};

static const struct column measures[MEASURES] = {
    [CALLS] = { "calls", TYPE_INTEGER, "messages; a call that sends several counts for each" },
    [BYTES] = { "bytes", TYPE_INTEGER, "their bytes, counted once: at the sender or origin" },
};

static void fill(struct reading *reading)
{
    const struct facts facts = { "phase_total", TOTALS_COLUMNS ", messages, bytes",
                                 "(messages > 0 OR bytes > 0)", 1,
                                 .has_details = totals_are_detailed(reading) };
    g_auto(Groups) rows = { 0 };
    g_auto(Scan) scan = { 0 };

    scope_read(reading, &facts);
    coverage_read(reading);
    groups_init(&rows, reading, MEASURES);
    for (scan_start(&scan, reading, &facts, &reading->scope->plan); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, TOTAL_SERIES));
        struct group_key key = groups_key(reading, series, scan.window_s);

        if (!series || !totals_add_detail(reading, &scan, &key))
            continue;
        struct group *row = groups_find(&rows, &key);

        for (int sum = 0; sum < MEASURES; sum++)
            add_saturating(&row->sums[sum], scan_integer(&scan, TOTAL_AMOUNTS + sum));
    }
    table_add_columns(reading->table, measures, MEASURES);
    for (size_t i = 0; i < rows.all->len; i++) {
        const struct group *row = rows.all->pdata[i];
        struct value *values = groups_add_row(&rows, row);

        for (int sum = 0; sum < MEASURES; sum++)
            values[sum] = value_integer(row->sums[sum]);
    }
    coverage_note_source(reading, "agents", "traffic was not collected");
    losses_report(reading, losses_of_selected, NULL);
    totals_note_unwrapped(reading, !rows.all->len);
}

const struct view view_traffic = {
    .name = "traffic",
    .summary = "Exact messages and bytes of wrapped MPI and OpenSHMEM calls",
    .groups =
        DIMENSIONS_OF_TOTALS | DIMENSION_BIT(DIMENSION_SIZE_MAX) | DIMENSION_BIT(DIMENSION_TIME),
    .filters = DIMENSIONS_OF_TOTALS | DIMENSION_BIT(DIMENSION_WITHIN),
    .default_by = "rank,peer",
    .default_sort = "-bytes",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
