/* The view `usage`: sampled CPU time, counters and energy, by any dimension. */
#include "query/usage.h"

#include <string.h>

#include "model/each.h"
#include "query/coverage.h"
#include "query/groups.h"
#include "query/losses.h"
#include "query/scope.h"

#define CPU_UNKNOWN (-1)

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
    [ENERGY_J] = { "energy_j", TYPE_ENERGY_UJ, "estimated energy above idle" },
    [ENERGY_WITH_IDLE_J] = { "energy_with_idle_j", TYPE_ENERGY_UJ,
                             "the same, with idle power for the share of the CPUs that it took" },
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
/* These two together have the same sums in far fewer rows, without pid, rank, thread and CPU. */
static const struct facts program_facts = { "program_usage", FUNCTION_COLUMNS, NULL, 10, true };
static const struct facts sub_minute_facts = { "function_usage", FUNCTION_COLUMNS, ":step < 60", 10,
                                               true };

struct cpu_time usage_read_cpu_time(const struct scan *scan)
{
    struct cpu_time time = {
        .samples = scan_integer(scan, USAGE_SAMPLES),
        .cpu_ns = scan_integer(scan, USAGE_AMOUNT),
        .energy_uj = scan_integer(scan, USAGE_ENERGY_UJ),
        .idle_uj = scan_integer(scan, USAGE_IDLE_UJ),
    };

    time.unsampled_ns = time.samples ? 0 : time.cpu_ns;
    return time;
}

void usage_add_cpu_time(struct cpu_time *sum, const struct cpu_time *amount)
{
    add_saturating(&sum->samples, amount->samples);
    add_saturating(&sum->cpu_ns, amount->cpu_ns);
    add_saturating(&sum->unsampled_ns, amount->unsampled_ns);
    add_saturating(&sum->energy_uj, amount->energy_uj);
    add_saturating(&sum->idle_uj, amount->idle_uj);
}

static void note_inferred(struct reading *reading, uint64_t given)
{
    const struct request *request = reading->request;
    bool has_counters = given & ~(COVERED_CPU_TIME | COVERED_ENERGY);
    bool is_inferred = reading->has_inferred && (request_uses(request, DIMENSION_PHASE) ||
                                                 request_uses(request, DIMENSION_PATH) ||
                                                 request_uses(request, DIMENSION_WITHIN));

    if (is_inferred)
        reading_note(reading, "the phases of processes without the agent are inferred from their "
                              "sampled stacks");
    if (has_counters && (is_inferred || request_uses(request, DIMENSION_STATE)))
        reading_note(reading, "counters are sampled without a stack, so their state and inferred "
                              "phase are estimates");
}

void usage_report(struct reading *reading, const struct cpu_time *total, uint64_t given,
                  uint64_t missing)
{
    json_object_set_new(reading->quality, "samples", json_integer(total->samples));
    json_object_set_new(reading->quality, "unsampled_s",
                        value_to_json(value_integer(total->unsampled_ns), TYPE_DURATION_NS));
    coverage_note_source(reading, "kernel",
                         "time in the kernel was not sampled, and has no phase or function");
    note_inferred(reading, given);
    if (given & COVERED_ENERGY)
        reading_note(reading, "energy_j is an estimate: the meters' readings, split by CPU time");
    coverage_note_energy(reading, given, missing);
}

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

static void add_row(struct group *group, const struct scan *scan, const GArray *counters)
{
    struct sums *sums = (struct sums *)group->sums;
    int64_t event = scan_integer(scan, USAGE_EVENT);
    size_t counter = counter_of_event(counters, event);

    if (!event) {
        struct cpu_time time = usage_read_cpu_time(scan);

        usage_add_cpu_time(&sums->time, &time);
    } else if (counter < counters->len) {
        add_saturating(&sums->counts[counter], scan_integer(scan, USAGE_AMOUNT));
    }
}

/* Puts the id's label in the key. False if it is not selected. */
static bool select_by(struct reading *reading, struct group_key *key, enum catalog_kind kind,
                      int64_t id)
{
    key->labels[kind] = catalog_entry(reading, kind, id)->label;
    return key->labels[kind] != NULL;
}

static void sum_rows(struct reading *reading, struct facts facts, struct groups *groups)
{
    bool uses_cpu = request_uses(reading->request, DIMENSION_CPU), lacks_cpu = false;
    /* Each column costs time in every row. */
    g_autofree char *columns = g_strconcat(facts.columns, uses_cpu ? ", cpu" : "", NULL);
    int cpu_column = USAGE_FUNCTION + facts.has_functions;
    g_auto(Scan) scan = { 0 };

    facts.columns = columns;
    for (scan_start(&scan, reading, &facts, &reading->scope->plan); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, USAGE_SERIES));
        struct group_key key;
        struct group *group;

        if (!series)
            continue;
        key = groups_key(reading, series, scan.window_s);
        if (facts.has_functions &&
            !select_by(reading, &key, CATALOG_FUNCTION, scan_integer(&scan, USAGE_FUNCTION)))
            continue;
        if (uses_cpu) {
            int64_t cpu = scan_integer(&scan, cpu_column);

            lacks_cpu |= cpu == CPU_UNKNOWN;
            if (!select_by(reading, &key, CATALOG_CPU, cpu))
                continue;
        }
        group = groups_find(groups, &key);
        group->covered |= COVERED_CPU_TIME |
                          coverage_of_window(reading->coverage, series->node->id, scan.window_s);
        add_row(group, &scan, reading->coverage->counters);
    }
    if (lacks_cpu)
        reading_note(reading, "cpu is null, and no cpu= matches, for time that no sample showed "
                              "and for threads that moved within a window of 10 minutes or more");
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
    int64_t with_idle_uj = sums->time.energy_uj;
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
    add_saturating(&with_idle_uj, sums->time.idle_uj);
    *values++ = value_if(group->covered & COVERED_ENERGY, sums->time.energy_uj);
    *values = value_if(group->covered & COVERED_ENERGY, with_idle_uj);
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
        usage_add_cpu_time(&total, &((const struct sums *)group->sums)->time);
        given |= group->covered;
        missing |= ~group->covered;
    }
    coverage_note_counters(reading, given, missing);
    usage_report(reading, &total, given, missing);
}

static const struct facts *choose_facts(const struct request *request)
{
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

static bool has_filter(const struct request *request)
{
    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if (request->filters[id])
            return true;
    }
    return false;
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
        coverage_drop_counters(reading, "counters are null, since by function they are no longer "
                                        "kept for each pid, rank, thread and cpu in this range; "
                                        "ask without those, or without function and module");
    }
    groups_init(&groups, reading,
                sizeof(struct sums) / sizeof(int64_t) + reading->coverage->counters->len);
    sum_rows(reading, facts, &groups);
    if (choose_facts(request) == &program_facts)
        sum_rows(reading, sub_minute_facts, &groups);
    if (!groups.all->len && has_filter(request))
        reading_note(reading, "nothing in this range matches the filters");
    if (!request->by_count && !groups.all->len)
        groups_find(&groups, &(struct group_key){ 0 })->covered = reading->coverage->anywhere;
    write_table(reading, &groups);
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
