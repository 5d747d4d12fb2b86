/* The view `stacks`: sampled CPU time by whole stack, or by what is anywhere on a stack. */
#include "query/coverage.h"
#include "query/losses.h"
#include "query/scope.h"
#include "query/stack_sums.h"

enum {
    SAMPLES,
    CPU_S,
    INCLUSIVE_S,
    ENERGY_J,
    ENERGY_WITH_IDLE_J,
    ENERGY_ERROR_J,
    INCLUSIVE_J,
    INCLUSIVE_ERROR_J,
    MEASURES
};

static const struct column measures[MEASURES] = {
    [SAMPLES] = { "samples", TYPE_INTEGER, "samples whose stack ends here" },
    [CPU_S] = { "cpu_s", TYPE_DURATION_NS, "their CPU time, which is self time" },
    [INCLUSIVE_S] = { "inclusive_s", TYPE_DURATION_NS,
                      "with what it called; by function, module, line or file without stack" },
    [ENERGY_J] = USAGE_ENERGY_COLUMN,
    [ENERGY_WITH_IDLE_J] = USAGE_ENERGY_WITH_IDLE_COLUMN,
    [ENERGY_ERROR_J] = USAGE_ENERGY_ERROR_COLUMN,
    [INCLUSIVE_J] = { "inclusive_j", TYPE_ENERGY_UJ,
                      "energy_j with what it called; as inclusive_s" },
    [INCLUSIVE_ERROR_J] = { "inclusive_error_j", TYPE_ENERGY_UJ, "its standard error" },
};

static void write_row(struct reading *reading, const struct groups *groups,
                      const struct group *group, bool is_inclusive)
{
    const struct request *request = reading->request;
    const struct stack_sums *sums = (const struct stack_sums *)group->sums;
    const int64_t *parts = group->key.part;
    struct value *values = groups_add_row(groups, group), *by = values - request->by_count;

    for (size_t i = 0; i < request->by_count; i++) {
        if (request->by[i] == DIMENSION_STACK)
            by[i] = value_stack((const struct call *)(intptr_t)parts[PART_STACK]);
        if (request->by[i] == DIMENSION_COMPLETE)
            by[i] = value_if(parts[PART_COMPLETENESS] != STACK_UNSAMPLED,
                             parts[PART_COMPLETENESS] == STACK_COMPLETE);
    }
    *values++ = value_integer(sums->self.samples);
    *values++ = value_if(group->covered & COVERED_CPU_TIME, sums->self.cpu_ns);
    if (is_inclusive)
        *values++ = value_integer(sums->inclusive.cpu_ns);
    sampled_write_energy(request, values, &sums->self, group->covered);
    if (!is_inclusive)
        return;
    values[INCLUSIVE_J - ENERGY_J] =
        value_if(group->covered & COVERED_ENERGY, sums->inclusive.energy_uj);
    values[INCLUSIVE_ERROR_J - ENERGY_J] =
        sampled_energy_error(&sums->inclusive, false, group->covered);
}

static void write_table(struct reading *reading, const struct groups *groups)
{
    bool is_inclusive = request_is_inclusive(reading->request);
    uint64_t given = 0, missing = 0;
    struct cpu_time total = { 0 };

    table_add_columns(reading->table, measures, INCLUSIVE_S + is_inclusive);
    table_add_columns(reading->table, &measures[ENERGY_J],
                      (is_inclusive ? MEASURES : INCLUSIVE_J) - ENERGY_J);
    for (size_t i = 0; i < groups->all->len && !reading->error; i++) {
        const struct group *group = groups->all->pdata[i];

        write_row(reading, groups, group, is_inclusive);
        sampled_add_cpu_time(&total, &((const struct stack_sums *)group->sums)->self);
        given |= group->covered;
        missing |= ~group->covered;
    }
    sampled_report(reading, &total, given, missing);
    if (total.unsampled_ns && request_groups_by(reading->request, DIMENSION_COMPLETE))
        reading_note(reading, "time that no sample showed has no stack");
}

static void note_incomplete(struct reading *reading, double share)
{
    const struct request *request = reading->request;
    bool filters_frames = request_filter_set(request) & DIMENSIONS_OF_FRAMES;

    if (share > 0 && (filters_frames || request_is_inclusive(request)))
        reading_note(reading, "%.3g%% of the stacks are incomplete, so %s", 100 * share,
                     filters_frames ? "a filter misses those that lost its frame"
                                    : "inclusive_s is too low for the callers that they lost");
}

static void fill(struct reading *reading)
{
    g_auto(Groups) groups = { 0 };

    scope_read(reading, &stack_time_facts);
    coverage_read(reading);
    coverage_read_energy(reading);
    groups_init(&groups, reading, sizeof(struct stack_sums) / sizeof(int64_t));
    note_incomplete(reading, stack_sums_read(reading, &groups));
    sampled_close_groups(&groups);
    write_table(reading, &groups);
    losses_report(reading, losses_of_selected, NULL);
}

#define OF_STACKS                                                                                  \
    (DIMENSIONS_OF_SAMPLES | DIMENSION_BIT(DIMENSION_FRAME_FUNCTION) |                             \
     DIMENSION_BIT(DIMENSION_COMPLETE))

const struct view view_stacks = {
    .name = "stacks",
    .summary = "Sampled call stacks, and self and inclusive time",
    .groups = OF_STACKS | DIMENSION_BIT(DIMENSION_STACK) | DIMENSION_BIT(DIMENSION_TIME),
    .filters = OF_STACKS | DIMENSION_BIT(DIMENSION_WITHIN),
    .default_by = "stack",
    .default_sort = "-cpu_s",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
