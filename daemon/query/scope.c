#include "query/scope.h"

#include <inttypes.h>

#include "model/each.h"
#include "model/units.h"
#include "query/catalog.h"
#include "query/times.h"

/* How far a job's rows can lie outside its start and end. */
#define JOB_LEAD_S 2
#define JOB_LAG_S 15
/* The coarsest tier that keeps every CPU apart. */
#define CPU_TIER_S 60
#define TIER_MAX_S (366 * 86400)
/* Without step=, by=time gives no more steps than this, where a tier is coarse enough. */
#define DEFAULT_STEPS 1000

static int64_t column_up_to(sqlite3_stmt *statement, int column, int64_t most)
{
    int64_t value = sqlite3_column_int64(statement, column);

    return CLAMP(value, 0, most);
}

static void read_tiers(struct reading *reading, struct scope *scope)
{
    g_autoptr(sqlite3_stmt) statement = statement_fixed(reading, STATEMENT_TIERS);
    int64_t finer_s = 1;

    while (reading_step(reading, statement)) {
        struct tier tier = { sqlite3_column_int64(statement, 0),
                             column_up_to(statement, 1, TIME_MAX_S),
                             column_up_to(statement, 2, TIME_MAX_S),
                             column_up_to(statement, 3, TIME_MAX_S) };

        if (tier.step_s < 1 || tier.step_s > TIER_MAX_S || tier.step_s % finer_s) {
            reading_fail(reading, ERROR_FAILED, "the store's table of tiers is damaged");
            return;
        }
        finer_s = tier.step_s;
        g_array_append_val(scope->tiers, tier);
    }
}

static bool read_observed(struct reading *reading, sqlite3_stmt *statement, const struct tier *tier,
                          int64_t *time_s, int64_t *span_ns)
{
    reading_bind(statement, ":step", tier->step_s);
    reading_bind(statement, ":from", tier->kept_from_s);
    if (!reading_step(reading, statement))
        return false;
    *time_s = column_up_to(statement, 0, TIME_MAX_S);
    *span_ns = column_up_to(statement, 1, tier->step_s * NS_PER_S);
    sqlite3_reset(statement);
    return true;
}

/* Each end comes from the finest tier that still reaches it. */
static void read_extent(struct reading *reading, struct scope *scope)
{
    g_autoptr(sqlite3_stmt) first = statement_fixed(reading, STATEMENT_FIRST_OBSERVED);
    g_autoptr(sqlite3_stmt) last = statement_fixed(reading, STATEMENT_LAST_OBSERVED);

    for (size_t i = scope->tiers->len; i--;) {
        const struct tier *tier = &g_array_index(scope->tiers, struct tier, i);
        int64_t time_s = 0, span_ns = 0;

        if (!read_observed(reading, first, tier, &time_s, &span_ns))
            continue;
        if (!scope->end_s || tier->kept_from_s <= scope->first_s) {
            scope->first_s = time_s;
            scope->wanted_from_ns = (time_s + tier->step_s) * NS_PER_S - span_ns;
        }
        if (read_observed(reading, last, tier, &time_s, &span_ns)) {
            scope->end_s = time_s + tier->step_s;
            scope->latest_ns = MAX(time_s * NS_PER_S, scope->wanted_from_ns) + span_ns;
        }
    }
    scope->latest_ns = MIN(scope->latest_ns, scope->end_s * NS_PER_S);
    scope->wanted_to_ns = scope->latest_ns;
}

void scope_stay_span(sqlite3_stmt *stay, int64_t *start_ns, int64_t *end_ns)
{
    bool is_running = sqlite3_column_type(stay, STAY_END_NS) == SQLITE_NULL;

    *start_ns = column_up_to(stay, STAY_START_NS, TIME_MAX_S * NS_PER_S);
    *end_ns = is_running ? G_MAXINT64 : column_up_to(stay, STAY_END_NS, TIME_MAX_S * NS_PER_S);
}

/* Widens the span to hold the job, and adds its nodes to the scope. */
static void read_job(struct reading *reading, char *name, int64_t *from_ns, int64_t *to_ns)
{
    const struct request *request = reading->request;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    GPtrArray *filters[DIMENSIONS] = {
        [DIMENSION_JOB] = names,
        [DIMENSION_ATTEMPT] = request->filters[DIMENSION_ATTEMPT],
    };
    g_autoptr(GHashTable) attempts = g_hash_table_new(NULL, NULL);
    g_autoptr(sqlite3_stmt) stay = NULL;

    g_ptr_array_add(names, name);
    stay = statement_stays(reading, filters);
    while (reading_step(reading, stay)) {
        int64_t start_ns, end_ns;

        scope_stay_span(stay, &start_ns, &end_ns);
        *from_ns = MIN(*from_ns, start_ns);
        *to_ns = MAX(*to_ns, end_ns);
        g_hash_table_add(attempts, ID_KEY(sqlite3_column_int64(stay, STAY_ATTEMPT)));
        g_hash_table_add(reading->scope->job_nodes, ID_KEY(sqlite3_column_int64(stay, STAY_NODE)));
    }
    if (!g_hash_table_size(attempts))
        reading_fail(reading, ERROR_NOT_FOUND, "no job “%s”%s that you may see", name,
                     filters[DIMENSION_ATTEMPT] ? " with such an attempt" : "");
    if (g_hash_table_size(attempts) > 1 && request->view->groups &&
        !request_uses(request, DIMENSION_ATTEMPT))
        reading_note(reading, "job %s has %u attempts, which are summed; by=attempt parts them",
                     name, g_hash_table_size(attempts));
}

static void narrow_to_jobs(struct reading *reading, struct plan_goal *goal)
{
    const GPtrArray *names = reading->request->filters[DIMENSION_JOB];
    struct scope *scope = reading->scope;
    int64_t from_ns = G_MAXINT64, to_ns = 0;

    scope->job_nodes = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < names->len; i++)
        read_job(reading, names->pdata[i], &from_ns, &to_ns);
    goal->from_s = MAX(goal->from_s, from_ns / NS_PER_S - JOB_LEAD_S);
    goal->to_s = MIN(goal->to_s, to_ns / NS_PER_S + 1 + JOB_LAG_S);
    scope->wanted_from_ns = from_ns;
    scope->wanted_to_ns = MIN(scope->wanted_to_ns, to_ns);
}

static void narrow_to_range(const struct request *request, struct scope *scope,
                            struct plan_goal *goal)
{
    if (request->from_s != TIME_NOT_GIVEN) {
        int64_t from_ns = request->from_s * NS_PER_S;

        goal->from_s = MAX(goal->from_s, request->from_s);
        scope->wanted_from_ns = scope->job_nodes ? MAX(scope->wanted_from_ns, from_ns) : from_ns;
    }
    if (request->to_s != TIME_NOT_GIVEN) {
        goal->to_s = MIN(goal->to_s, request->to_s);
        scope->wanted_to_ns = MIN(scope->wanted_to_ns, request->to_s * NS_PER_S);
    }
}

static int64_t default_step_s(const struct scope *scope, const struct plan_goal *goal)
{
    int64_t step_s = 1;

    for (size_t i = 0; i < scope->tiers->len && goal->to_s - goal->from_s > step_s * DEFAULT_STEPS;
         i++)
        step_s = g_array_index(scope->tiers, struct tier, i).step_s;
    return step_s;
}

/* Gives where the range ends for functions, whose last seconds may not have been written. */
static int64_t end_of_functions_s(struct reading *reading, int64_t to_s)
{
    g_autoptr(sqlite3_stmt) held = statement_fixed(reading, STATEMENT_FUNCTIONS_HELD);
    int64_t held_s = reading_step(reading, held) ? column_up_to(held, 0, to_s) : to_s;

    if (held_s < to_s && held_s * NS_PER_S < reading->scope->wanted_to_ns)
        reading_note(reading,
                     "the last %" PRId64 " s are left out, since functions are written every 10 s",
                     to_s - held_s);
    return MAX(held_s, reading->scope->plan.from_s);
}

static void report(struct reading *reading, const struct facts *facts)
{
    const struct request *request = reading->request;
    const struct plan *plan = &reading->scope->plan;
    bool covers = plan->from_s < plan->to_s;
    int64_t to_s = MIN(plan->to_s, reading->scope->end_s);

    if (facts->has_functions)
        to_s = end_of_functions_s(reading, to_s);
    json_object_set_new(reading->quality, "from",
                        value_to_json(value_if(covers, plan->from_s * NS_PER_S), TYPE_TIME_NS));
    json_object_set_new(reading->quality, "to",
                        value_to_json(value_if(covers, to_s * NS_PER_S), TYPE_TIME_NS));
    json_object_set_new(reading->quality, "step_s", json_integer(plan->step_s));
    if (!covers)
        return;
    if (plan->from_s < request->from_s || (request->to_s != TIME_NOT_GIVEN && to_s > request->to_s))
        reading_note(reading, "the range was widened to whole windows, since finer ones are not "
                              "kept for it");
    if (request->step_s && plan->step_s != request->step_s)
        reading_note(reading,
                     "the step is %" PRId64 " s, since finer windows are not kept for this range",
                     plan->step_s);
}

static void fit_to_facts(struct scope *scope, const struct facts *facts, struct plan_goal *goal)
{
    EACH (struct tier, tier, scope->tiers) {
        if (facts->has_functions || facts->has_details)
            tier->kept_from_s = MAX(tier->kept_from_s, tier->functions_from_s);
        /* Counters for only a part of the range would not be shown. */
        if (tier->step_s == facts->counters_up_to_s && tier->kept_from_s <= goal->from_s)
            goal->preferred_s = tier->step_s;
    }
}

void scope_read(struct reading *reading, const struct facts *facts)
{
    const struct request *request = reading->request;
    struct scope *scope = reading->scope = g_new0(struct scope, 1);
    struct plan_goal goal = { .finest_s = facts->finest_s };

    scope->tiers = g_array_new(false, false, sizeof(struct tier));
    scope->has_steps = request_groups_by(request, DIMENSION_TIME);
    read_tiers(reading, scope);
    read_extent(reading, scope);
    goal.from_s = scope->first_s;
    goal.to_s = scope->end_s;
    if (request->filters[DIMENSION_JOB])
        narrow_to_jobs(reading, &goal);
    narrow_to_range(request, scope, &goal);
    if (scope->has_steps)
        goal.step_s = request->step_s ? request->step_s : default_step_s(scope, &goal);
    fit_to_facts(scope, facts, &goal);
    if (request_uses(request, DIMENSION_CPU))
        goal.preferred_s = CPU_TIER_S;
    plan_make(&scope->plan, scope->tiers, goal);
    report(reading, facts);
}

void scope_free(struct scope *scope)
{
    g_array_unref(scope->tiers);
    plan_clear(&scope->plan);
    g_clear_pointer(&scope->job_nodes, g_hash_table_unref);
    g_free(scope);
}

bool scope_has_node(struct reading *reading, int64_t node)
{
    GHashTable *job_nodes = reading->scope->job_nodes;

    return (!job_nodes || g_hash_table_contains(job_nodes, ID_KEY(node))) &&
           catalog_entry(reading, CATALOG_NODE, node)->label;
}
