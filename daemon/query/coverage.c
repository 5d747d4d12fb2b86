#include "query/coverage.h"

#include <math.h>
#include <string.h>

#include "model/units.h"
#include "query/catalog.h"
#include "query/scope.h"

/* Windows close a little early or late, so less than this is no gap. */
#define GAP_GRAIN_NS (100 * NS_PER_MS)
/* A counter that lacks any more of a window may lack all of one CPU among hundreds. */
#define ROUNDING_NS (100 * NS_PER_US)
/* One reason is enough where a thousand nodes each have their own. */
#define MAX_SOURCE_NOTES 3

struct window {
    int64_t node, time_s;
    int64_t observed_ns, work_ns;
    uint64_t covered;
};

struct meter {
    const char *name;
    int64_t resolution_uj;
};

static const struct facts observed_facts = { "observed", "node, span_ns", NULL, 1 };
const struct facts coverage_facts = { "coverage", "node, event, enabled_ns, running_ns",
                                      "event <> 0", 1 };
const struct facts energy_facts = {
    "energy",
    "domain, span_ns, unfitted_ns, attributed_uj, idle_uj, "
    "other_uj, idle_error_uj, other_error_uj, misfit_uj, cut_error_uj",
    NULL, 1
};

static struct window *find_window(const struct coverage *coverage, int64_t node, int64_t time_s)
{
    GHashTable *windows = g_hash_table_lookup(coverage->nodes, ID_KEY(node));

    return windows ? g_hash_table_lookup(windows, ID_KEY(time_s)) : NULL;
}

static struct window *add_window(struct coverage *coverage, int64_t node, int64_t time_s)
{
    GHashTable *windows = g_hash_table_lookup(coverage->nodes, ID_KEY(node));
    struct window *window = find_window(coverage, node, time_s);

    if (!windows) {
        windows = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        g_hash_table_insert(coverage->nodes, ID_KEY(node), windows);
    }
    if (!window) {
        window = g_new(struct window, 1);
        *window = (struct window){ .node = node, .time_s = time_s };
        g_hash_table_insert(windows, ID_KEY(time_s), window);
    }
    return window;
}

static void cover(struct coverage *coverage, struct window *window, uint64_t bit)
{
    window->covered |= bit;
    coverage->anywhere |= bit;
}

static const char *read_name(struct reading *reading, sqlite3_stmt *statement, int64_t id)
{
    const char *name = NULL;

    reading_bind(statement, ":id", id);
    if (reading_step(reading, statement)) {
        name = reading_text(reading, statement, 0);
        sqlite3_reset(statement);
    }
    return name;
}

/* seen_ns has, by node id, how much of the wanted time was observed. Stores of one host add up. */
static void report_gaps(struct reading *reading, GHashTable *seen_ns)
{
    g_autoptr(sqlite3_stmt) statement = statement_fixed(reading, STATEMENT_NODE_NAME);
    g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);
    int64_t wanted_ns = MAX(reading->scope->wanted_to_ns - reading->scope->wanted_from_ns, 0);
    int64_t gap_ns = g_hash_table_size(seen_ns) ? 0 : wanted_ns;
    gpointer key, value;
    GHashTableIter iter;

    for (g_hash_table_iter_init(&iter, seen_ns); g_hash_table_iter_next(&iter, &key, &value);) {
        char *name = (char *)read_name(reading, statement, (intptr_t)key);

        g_hash_table_insert(by_name, name,
                            ID_KEY((intptr_t)g_hash_table_lookup(by_name, name) + (intptr_t)value));
    }
    for (g_hash_table_iter_init(&iter, by_name); g_hash_table_iter_next(&iter, NULL, &value);)
        gap_ns = MAX(gap_ns, wanted_ns - (intptr_t)value);
    gap_ns -= gap_ns % GAP_GRAIN_NS;

    json_object_set_new(reading->quality, "unobserved_s",
                        value_to_json(value_integer(gap_ns), TYPE_DURATION_NS));
    json_object_set_new(reading->quality, "nodes_seen", json_integer(g_hash_table_size(by_name)));
    if (!g_hash_table_size(by_name))
        reading_note(reading, "nothing was measured in this range");
    else if (gap_ns)
        reading_note(reading, "%.1f s of this time were not observed, or are no longer kept",
                     (double)gap_ns / NS_PER_S);
}

void coverage_read(struct reading *reading)
{
    const struct scope *scope = reading->scope;
    struct coverage *coverage = reading->coverage = g_new0(struct coverage, 1);
    g_autoptr(GHashTable) seen_ns = g_hash_table_new(NULL, NULL);
    g_auto(Scan) scan = { 0 };

    coverage->nodes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
    coverage->domains = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    coverage->meters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    coverage->steps_ns = g_hash_table_new(NULL, NULL);
    coverage->counters = g_array_new(false, false, sizeof(struct counter));
    for (scan_start(&scan, reading, &observed_facts, &scope->plan); scan_next(&scan);) {
        int64_t node = scan_integer(&scan, 0), span_ns = scan_span_ns(&scan, 1);
        int64_t wanted_ns = scan_overlap_ns(&scan, scope->wanted_from_ns, scope->wanted_to_ns);
        int64_t sum_ns = (intptr_t)g_hash_table_lookup(seen_ns, ID_KEY(node));
        struct window *window;

        if (!scope_has_node(reading, node))
            continue;
        window = add_window(coverage, node, scan.window_s);
        cover(coverage, window, COVERED_CPU_TIME);
        window->observed_ns += span_ns;
        add_saturating(&coverage->observed_ns, span_ns);
        /* Whole windows count in full, so that a long one makes up for a short one. */
        sum_ns += wanted_ns == scan.step_s * NS_PER_S ? span_ns : MIN(span_ns, wanted_ns);
        g_hash_table_insert(seen_ns, ID_KEY(node), ID_KEY(sum_ns));
    }
    report_gaps(reading, seen_ns);
}

size_t coverage_find_counter(const struct coverage *coverage, int64_t event)
{
    const GArray *counters = coverage->counters;
    size_t i = 0;

    while (i < counters->len && g_array_index(counters, struct counter, i).event != event)
        i++;
    return i;
}

/* Gives COVERAGE_MAX_COUNTERS if there is no room for it. */
static size_t find_counter(struct reading *reading, int64_t event)
{
    GArray *counters = reading->coverage->counters;
    struct counter counter = { .event = event };
    g_autoptr(sqlite3_stmt) statement = NULL;
    size_t known = coverage_find_counter(reading->coverage, event);

    if (known < counters->len)
        return known;
    if (counters->len == COVERAGE_MAX_COUNTERS) {
        reading_note(reading, "only the first %d events of this range are shown",
                     COVERAGE_MAX_COUNTERS);
        return COVERAGE_MAX_COUNTERS;
    }
    statement = statement_fixed(reading, STATEMENT_EVENT_NAME);
    counter.name = read_name(reading, statement, event);
    if (!counter.name)
        return COVERAGE_MAX_COUNTERS;
    g_array_append_val(counters, counter);
    return counters->len - 1;
}

/* Whether the counter has all of the window with this part. An open window comes in several. */
static bool completes(GHashTable *parts_ns, const struct window *window, size_t index,
                      int64_t part_ns)
{
    void *key = ID_KEY((uintptr_t)window * COVERAGE_MAX_COUNTERS + index);
    int64_t sum_ns = (intptr_t)g_hash_table_lookup(parts_ns, key) + part_ns;

    if (sum_ns >= window->observed_ns - ROUNDING_NS)
        return true;
    g_hash_table_insert(parts_ns, key, ID_KEY(sum_ns));
    return false;
}

void coverage_read_counters(struct reading *reading)
{
    struct coverage *coverage = reading->coverage;
    g_autoptr(GHashTable) parts_ns = g_hash_table_new(NULL, NULL);
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &coverage_facts, &reading->scope->plan); scan_next(&scan);) {
        struct window *window =
            find_window(coverage, scan_integer(&scan, COUNTER_NODE), scan.window_s);
        size_t index = window ? find_counter(reading, scan_integer(&scan, COUNTER_EVENT))
                              : COVERAGE_MAX_COUNTERS;

        /* In any other window, what has no count may have run while or where the event did not. */
        if (index < COVERAGE_MAX_COUNTERS && scan_integer(&scan, COUNTER_RUNNING_NS) > 0 &&
            completes(parts_ns, window, index, scan_span_ns(&scan, COUNTER_RUNNING_NS)))
            cover(coverage, window, UINT64_C(1) << index);
    }
}

static const struct meter *find_meter(const struct scan *scan)
{
    struct reading *reading = scan->reading;
    int64_t id = scan_integer(scan, METER_DOMAIN);
    struct meter *meter = g_hash_table_lookup(reading->coverage->meters, ID_KEY(id));

    if (meter)
        return meter;
    g_autoptr(sqlite3_stmt) statement = statement_fixed(reading, STATEMENT_DOMAIN);

    meter = g_new0(struct meter, 1);
    reading_bind(statement, ":id", id);
    if (reading_step(reading, statement))
        *meter = (struct meter){ reading_text(reading, statement, 0),
                                 sqlite3_column_int64(statement, 1) };
    g_hash_table_insert(reading->coverage->meters, ID_KEY(id), meter);
    return meter;
}

void coverage_add_metered(const struct scan *scan, GHashTable *domains)
{
    const char *name = find_meter(scan)->name ?: "";
    struct metered *metered = g_hash_table_lookup(domains, name);

    if (!metered) {
        metered = g_new0(struct metered, 1);
        g_hash_table_insert(domains, (char *)name, metered);
    }
    for (int part = METER_ATTRIBUTED_UJ; part <= METER_OTHER_UJ; part++)
        add_saturating(&metered->measured_uj, scan_integer(scan, part));
    add_saturating(&metered->misfit_uj, scan_integer(scan, METER_MISFIT_UJ));
}

/* Only the first reading and the last are rounded: those between cancel. */
double coverage_rounding_uj(const struct scan *scan)
{
    return fabs((double)find_meter(scan)->resolution_uj) / sqrt(6);
}

int64_t coverage_step_metered_ns(const struct coverage *coverage, int64_t time_s)
{
    return (intptr_t)g_hash_table_lookup(coverage->steps_ns, ID_KEY(time_s));
}

static void add_to_step(const struct scan *scan, GHashTable *by_node, int64_t node, int64_t span_ns)
{
    struct reading *reading = scan->reading;
    int64_t time_s = round_down(scan->window_s, reading->scope->plan.step_s);
    gpointer key = ID_KEY(node * HASH_ODD + time_s);
    int64_t sum_ns = (intptr_t)g_hash_table_lookup(by_node, key) + span_ns;

    g_hash_table_insert(by_node, key, ID_KEY(sum_ns));
    if (sum_ns > coverage_step_metered_ns(reading->coverage, time_s))
        g_hash_table_insert(reading->coverage->steps_ns, ID_KEY(time_s), ID_KEY(sum_ns));
}

void coverage_read_energy(struct reading *reading)
{
    struct coverage *coverage = reading->coverage;
    int64_t longest_ns = 0, time_s = -1, node = 0;
    g_autoptr(GHashTable) node_steps_ns = g_hash_table_new(NULL, NULL);
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &energy_facts, &reading->scope->plan); scan_next(&scan);) {
        const struct entry *domain =
            catalog_entry(reading, CATALOG_DOMAIN, scan_integer(&scan, METER_DOMAIN));
        struct window *window = find_window(coverage, domain->owner, scan.window_s);
        int64_t span_ns = scan_span_ns(&scan, METER_SPAN_NS);

        if (!window || !domain->detail)
            continue;
        /* A node's domains run side by side, so the longest one counts. */
        if (scan.time_s != time_s || domain->owner != node)
            longest_ns = 0;
        time_s = scan.time_s;
        node = domain->owner;
        add_saturating(&coverage->metered_ns, MAX(span_ns - longest_ns, 0));
        if (reading->scope->has_steps)
            add_to_step(&scan, node_steps_ns, node, MAX(span_ns - longest_ns, 0));
        longest_ns = MAX(longest_ns, span_ns);
        coverage_add_metered(&scan, coverage->domains);
        coverage->has_unfitted |= scan_integer(&scan, METER_UNFITTED_NS) > 0;
        coverage->anywhere |= COVERED_ENERGY;
        /* A GPU's meter says nothing of the work on CPUs. */
        if (domain->detail != DOMAIN_GPU_IN_TOTAL)
            window->covered |= COVERED_ENERGY;
    }
}

void coverage_drop_counters(struct reading *reading, const char *reason)
{
    struct coverage *coverage = reading->coverage;

    coverage->dropped = (UINT64_C(1) << coverage->counters->len) - 1;
    coverage->anywhere &= ~coverage->dropped;
    if (coverage->dropped)
        reading_note(reading, "%s", reason);
}

void coverage_free(struct coverage *coverage)
{
    g_hash_table_unref(coverage->nodes);
    g_hash_table_unref(coverage->domains);
    g_hash_table_unref(coverage->meters);
    g_hash_table_unref(coverage->steps_ns);
    g_array_unref(coverage->counters);
    g_free(coverage);
}

uint64_t coverage_of_window(struct coverage *coverage, int64_t node, int64_t window_s)
{
    struct window *window = coverage->latest;

    if (!window || window->node != node || window->time_s != window_s)
        window = coverage->latest = find_window(coverage, node, window_s);
    return window ? window->covered & ~coverage->dropped : 0;
}

void coverage_add_work(struct coverage *coverage, int64_t cpu_ns)
{
    if (!coverage->latest || cpu_ns < 0)
        return;
    add_saturating(&coverage->latest->work_ns, cpu_ns);
    add_saturating(&coverage->work_ns, cpu_ns);
}

double coverage_weigh_ns(const struct coverage *coverage, int64_t node, int64_t window_s)
{
    const struct window *window = find_window(coverage, node, window_s);

    if (!window || !window->observed_ns)
        return 0;
    return coverage->work_ns ? (double)window->work_ns / coverage->work_ns / window->observed_ns
                             : 1.0 / coverage->observed_ns;
}

static void note_partial(struct reading *reading, const char *name, int64_t covered_ns)
{
    double share = (double)covered_ns / MAX(reading->coverage->observed_ns, 1);

    if (share < COVERAGE_WHOLE_SHARE)
        reading_note(reading, "%s was measured in only part of this time (%.0f%%)", name,
                     100 * share);
}

void coverage_note_energy(struct reading *reading, uint64_t given, uint64_t missing)
{
    if (missing & COVERED_ENERGY &&
        !coverage_note_source(reading, "energy", "energy was not measured"))
        reading_note(reading, "energy is null where no meter was read");
    if (!(given & COVERED_ENERGY))
        return;
    note_partial(reading, "energy", reading->coverage->metered_ns);
    if (reading->coverage->has_unfitted)
        reading_note(reading, "idle power was not known yet for some of this time, and counts "
                              "there as energy above idle");
}

bool coverage_note_source(struct reading *reading, const char *source, const char *what)
{
    g_autoptr(sqlite3_stmt) statement = statement_fixed(reading, STATEMENT_MISSING_SOURCES);
    size_t full = json_array_size(reading->notes) + MAX_SOURCE_NOTES;
    bool is_missing = false;

    while (json_array_size(reading->notes) < full && reading_step(reading, statement)) {
        if (g_strcmp0(reading_text(reading, statement, 1), source) == 0 &&
            scope_has_node(reading, sqlite3_column_int64(statement, 0))) {
            reading_note(reading, "%s: %s", what, reading_text(reading, statement, 2));
            is_missing = true;
        }
    }
    return is_missing;
}
