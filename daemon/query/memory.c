/* The view `memory`: what the nodes' memory controllers moved. */
#include "query/coverage.h"
#include "query/groups.h"
#include "query/losses.h"
#include "query/scope.h"

/* Sources start and stop a moment apart, so a share above this counts as all. */
#define WHOLE_SHARE 0.95

enum {
    BYTES,
    READ_BYTES,
    WRITE_BYTES,
    GB_PER_S,
    READ_GB_PER_S,
    WRITE_GB_PER_S,
    MEASURES,
    AMOUNTS = GB_PER_S
};

static const struct column measures[MEASURES] = {
    [BYTES] = { "bytes", TYPE_INTEGER, "moved to and from memory, by everything on the node" },
    [READ_BYTES] = { "read_bytes", TYPE_INTEGER, "the part that was read" },
    [WRITE_BYTES] = { "write_bytes", TYPE_INTEGER, "the part that was written" },
    [GB_PER_S] = { "gb_per_s", TYPE_REAL,
                   "mean bandwidth while it was counted, summed over nodes" },
    [READ_GB_PER_S] = { "read_gb_per_s", TYPE_REAL, "the same for reads" },
    [WRITE_GB_PER_S] = { "write_gb_per_s", TYPE_REAL, "the same for writes" },
};

static const struct facts memory_facts = {
    "memory", "bytes, read_bytes, bytes - read_bytes, read_bytes IS NULL, span_ns, node", NULL, 1
};
enum {
    LACKS_WAYS = AMOUNTS,
    SPAN_NS,
    NODE
};

/* A group's sums. */
struct sums {
    int64_t bytes[AMOUNTS];
    int64_t span_ns, lacks_ways;
    double gb_per_s[AMOUNTS];
};

/* Sums each node's part of each row, and gives the time that they were counted in all. */
static int64_t sum_nodes(struct reading *reading, struct groups *nodes)
{
    int64_t counted_ns = 0;
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &memory_facts, &reading->scope->plan); scan_next(&scan);) {
        struct group_key key = groups_key(reading, NULL, scan.window_s);
        int64_t node = scan_integer(&scan, NODE);

        key.labels[CATALOG_NODE] = catalog_entry(reading, CATALOG_NODE, node)->label;
        key.part[0] = node;
        if (!key.labels[CATALOG_NODE])
            continue;
        struct sums *sums = (struct sums *)groups_find(nodes, &key)->sums;

        for (int i = 0; i < AMOUNTS; i++)
            add_saturating(&sums->bytes[i], scan_integer(&scan, i));
        add_saturating(&sums->span_ns, scan_integer(&scan, SPAN_NS));
        add_saturating(&counted_ns, scan_integer(&scan, SPAN_NS));
        sums->lacks_ways |= scan_integer(&scan, LACKS_WAYS);
    }
    return counted_ns;
}

/* Bandwidth adds up by node, since each has its own time in which it was counted. */
static void add_node(struct sums *row, const struct sums *node)
{
    for (int i = 0; i < AMOUNTS; i++) {
        add_saturating(&row->bytes[i], node->bytes[i]);
        row->gb_per_s[i] += (double)node->bytes[i] / (double)MAX(node->span_ns, 1);
    }
    row->lacks_ways |= node->lacks_ways;
}

static void write_row(struct reading *reading, struct value *values, const struct sums *sums)
{
    for (int i = 0; i < (sums->lacks_ways ? READ_BYTES : AMOUNTS); i++) {
        values[BYTES + i] = value_integer(sums->bytes[i]);
        values[GB_PER_S + i] = value_real(sums->gb_per_s[i]);
    }
    if (sums->lacks_ways)
        reading_note(reading,
                     "reads and writes are null where the counters do not tell them apart");
}

static void fill(struct reading *reading)
{
    g_auto(Groups) nodes = { 0 };
    g_auto(Groups) rows = { 0 };

    scope_read(reading, &memory_facts);
    coverage_read(reading);
    groups_init(&nodes, reading, sizeof(struct sums) / sizeof(int64_t));
    groups_init(&rows, reading, sizeof(struct sums) / sizeof(int64_t));
    double share =
        (double)sum_nodes(reading, &nodes) / (double)MAX(reading->coverage->observed_ns, 1);

    for (size_t i = 0; i < nodes.all->len && !reading->error; i++) {
        const struct group *node = nodes.all->pdata[i];

        add_node((struct sums *)groups_find_whole(&rows, node)->sums,
                 (const struct sums *)node->sums);
    }
    table_add_columns(reading->table, measures, MEASURES);
    for (size_t i = 0; i < rows.all->len; i++) {
        const struct group *row = rows.all->pdata[i];

        write_row(reading, groups_add_row(&rows, row), (const struct sums *)row->sums);
    }
    if (!rows.all->len)
        reading_note(reading, "memory traffic was not counted in this range; `--events memory` "
                              "counts it, where `phasor events memory` says that it can");
    else if (share < WHOLE_SHARE)
        reading_note(reading, "memory traffic was counted in only part of this time (%.0f%%)",
                     100 * share);
    losses_report(reading, NULL, NULL);
}

const struct view view_memory = {
    .name = "memory",
    .summary = "Memory bandwidth of whole nodes",
    .groups = DIMENSION_BIT(DIMENSION_NODE) | DIMENSION_BIT(DIMENSION_TIME),
    .filters = DIMENSION_BIT(DIMENSION_NODE),
    .default_by = "node",
    .default_sort = "-bytes",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
