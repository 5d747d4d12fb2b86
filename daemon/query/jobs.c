/* The view `jobs`: one row for each job and attempt, whether or not it ran anything. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "model/units.h"
#include "query/catalog.h"
#include "query/coverage.h"
#include "query/gpu_usage.h"
#include "query/losses.h"
#include "query/sampled.h"
#include "query/scope.h"
#include "query/times.h"

enum {
    JOB,
    ATTEMPT,
    KIND,
    USER,
    ACCOUNT,
    APP,
    START,
    END,
    WALL_S,
    CPU_S,
    NODES,
    RANKS,
    ENERGY_J,
    ENERGY_ERROR_J,
    NODE_ENERGY_J,
    NODE_ENERGY_ERROR_J,
    FIRST_OF_GPU,
    COLUMNS = FIRST_OF_GPU + GPU_MEASURES
};

static const struct column columns[COLUMNS] = {
    [JOB] = { "job", TYPE_TEXT, "the job's id" },
    [ATTEMPT] = { "attempt", TYPE_INTEGER, "how often it had been requeued" },
    [KIND] = { "kind", TYPE_TEXT, "what started it" },
    [USER] = { "user", TYPE_TEXT, "its owner" },
    [ACCOUNT] = { "account", TYPE_TEXT, "the account in its environment" },
    [APP] = { "app", TYPE_TEXT, "its program with the most CPU time" },
    [START] = { "start", TYPE_TIME_NS, "when it started" },
    [END] = { "end", TYPE_TIME_NS, "when it ended; null while it runs" },
    [WALL_S] = { "wall_s", TYPE_DURATION_NS, "its time within the range" },
    [CPU_S] = { "cpu_s", TYPE_DURATION_NS, "its CPU time within the range" },
    [NODES] = { "nodes", TYPE_INTEGER, "nodes that it was seen on" },
    [RANKS] = { "ranks", TYPE_INTEGER, "different ranks among its processes" },
    [ENERGY_J] = { "energy_j", TYPE_ENERGY_UJ, "its estimated energy above idle" },
    [ENERGY_ERROR_J] = USAGE_ENERGY_ERROR_COLUMN,
    [NODE_ENERGY_J] = { "node_energy_j", TYPE_ENERGY_UJ, "all that its nodes used meanwhile" },
    [NODE_ENERGY_ERROR_J] = { "node_energy_error_j", TYPE_ENERGY_UJ, "its standard error" },
    [FIRST_OF_GPU] = GPU_COLUMNS,
};

static const struct facts cpu_facts = { "usage", JOB_USAGE_COLUMNS, "event = 0", 1 };

struct span {
    int64_t from_ns, to_ns;
};

struct stay {
    int64_t node;
    struct span span; /* within the range */
};

struct job {
    struct value values[COLUMNS];
    struct span life, span; /* all of it, and what lies in the range */
    GArray *stays;
    GHashTable *ranks;
    GHashTable *apps; /* struct app by name */
    const struct app *top_app;
    struct cpu_time time;
    struct gpu_sums gpu;
    uint64_t covered;
    bool is_shown;
};

/* The processes of one name in one job. */
struct app {
    struct job *job;
    const char *name;
    int64_t cpu_ns;
};

struct listing {
    struct reading *reading;
    GHashTable *jobs;      /* by attempt and name */
    GHashTable *processes; /* struct app by process id */
};

static void job_free(void *data)
{
    struct job *job = data;

    g_array_unref(job->stays);
    g_hash_table_unref(job->ranks);
    g_hash_table_unref(job->apps);
    g_free(job);
}

static void widen(struct span *span, struct span by)
{
    span->from_ns = MIN(span->from_ns, by.from_ns);
    span->to_ns = MAX(span->to_ns, by.to_ns);
}

static struct job *find_job(struct listing *listing, sqlite3_stmt *stay)
{
    const char *name = reading_text(listing->reading, stay, STAY_NAME);
    int64_t attempt = sqlite3_column_int64(stay, STAY_ATTEMPT);
    g_autofree char *key = g_strdup_printf("%" PRId64 " %s", attempt, name);
    struct job *job = g_hash_table_lookup(listing->jobs, key);

    if (job)
        return job;
    job = g_new0(struct job, 1);
    job->values[JOB] = value_text(name);
    job->values[ATTEMPT] = value_integer(attempt);
    job->life = job->span = (struct span){ G_MAXINT64, 0 };
    job->stays = g_array_new(false, false, sizeof(struct stay));
    job->ranks = g_hash_table_new(NULL, NULL);
    job->apps = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(listing->jobs, g_steal_pointer(&key), job);
    if (g_hash_table_size(listing->jobs) > QUERY_MAX_JOBS)
        reading_fail(listing->reading, ERROR_INVALID,
                     "more than %d jobs; narrow the query with from=, to= or a filter",
                     QUERY_MAX_JOBS);
    return job;
}

static void read_processes(struct listing *listing, struct job *job, sqlite3_stmt *process)
{
    while (reading_step(listing->reading, process)) {
        const char *name = reading_text(listing->reading, process, 1);
        struct app *app = g_hash_table_lookup(job->apps, name);

        if (!app) {
            app = g_new(struct app, 1);
            *app = (struct app){ .job = job, .name = name };
            g_hash_table_insert(job->apps, (char *)name, app);
        }
        if (!job->top_app)
            job->top_app = app;
        g_hash_table_insert(listing->processes, ID_KEY(sqlite3_column_int64(process, 0)), app);
        if (sqlite3_column_type(process, 2) != SQLITE_NULL)
            g_hash_table_add(job->ranks, ID_KEY(sqlite3_column_int64(process, 2)));
    }
}

/* Cuts a stay's life to the range. False if none of it lies there. */
static bool cut_to_range(const struct reading *reading, struct span life, struct span *span)
{
    const struct request *request = reading->request;
    const struct plan *plan = &reading->scope->plan;
    bool has_from = request->from_s != TIME_NOT_GIVEN, has_to = request->to_s != TIME_NOT_GIVEN;
    bool is_planned = plan->from_s < plan->to_s;

    if ((has_from && life.to_ns <= request->from_s * NS_PER_S) ||
        (has_to && life.from_ns >= request->to_s * NS_PER_S))
        return false;
    *span = life;
    if (life.to_ns == G_MAXINT64)
        span->to_ns = reading->scope->latest_ns;
    /* CPU time comes from whole windows, so wall time has to as well. */
    if (has_from) {
        int64_t from_s = is_planned ? MIN(request->from_s, plan->from_s) : request->from_s;

        span->from_ns = MAX(span->from_ns, from_s * NS_PER_S);
    }
    if (has_to)
        span->to_ns = MIN(span->to_ns, MAX(request->to_s, plan->to_s) * NS_PER_S);
    span->to_ns = MAX(span->to_ns, span->from_ns);
    return true;
}

static void read_stays(struct listing *listing)
{
    struct reading *reading = listing->reading;
    GPtrArray *const *filters = reading->request->filters;
    g_autoptr(sqlite3_stmt) row = statement_stays(reading, filters);
    g_autoptr(sqlite3_stmt) process = statement_fixed(reading, STATEMENT_JOB_PROCESSES);
    bool lists_services = filters[DIMENSION_KIND] || filters[DIMENSION_JOB];

    while (reading_step(reading, row)) {
        struct stay stay = { .node = sqlite3_column_int64(row, STAY_NODE) };
        struct span life;
        struct job *job;

        scope_stay_span(row, &life.from_ns, &life.to_ns);
        if (!cut_to_range(reading, life, &stay.span) || !scope_has_node(reading, stay.node) ||
            (!lists_services && g_strcmp0(reading_text(reading, row, STAY_KIND), "service") == 0))
            continue;
        job = find_job(listing, row);
        for (int i = 0; i <= ACCOUNT - KIND; i++) {
            if (!job->values[KIND + i].is_set)
                job->values[KIND + i] = value_text(reading_text(reading, row, STAY_KIND + i));
        }
        widen(&job->life, life);
        widen(&job->span, stay.span);
        g_array_append_val(job->stays, stay);
        reading_bind(process, ":id", sqlite3_column_int64(row, STAY_ID));
        read_processes(listing, job, process);
    }
}

static void sum_usage(struct listing *listing)
{
    struct reading *reading = listing->reading;
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &cpu_facts, &reading->scope->plan); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, USAGE_SERIES));
        struct app *app =
            series ? g_hash_table_lookup(listing->processes, ID_KEY(series->process->id)) : NULL;
        struct cpu_time time;

        if (!app)
            continue;
        time = sampled_read_cpu_time(&scan);
        sampled_add_cpu_time(&app->job->time, &time);
        app->job->covered |= COVERED_CPU_TIME |
                             coverage_of_window(reading->coverage, series->node->id, scan.window_s);
        add_saturating(&app->cpu_ns, time.cpu_ns);
        if (app->cpu_ns > app->job->top_app->cpu_ns)
            app->job->top_app = app;
    }
}

static struct gpu_sums *find_gpu_sums(const struct scan *scan, const struct series *series,
                                      GBytes *gpu, void *processes)
{
    struct app *app = g_hash_table_lookup(processes, ID_KEY(series->process->id));

    return app ? &app->job->gpu : NULL;
}

/* Adds what the node's meters measured during the stay. A window that the stay only touches
 * counts in proportion. */
static void add_node_energy(struct scan *scan, const struct stay *stay, struct value *sum_uj,
                            double *variance)
{
    struct reading *reading = scan->reading;
    struct plan_goal goal = {
        .from_s = MAX(stay->span.from_ns / NS_PER_S, reading->scope->first_s),
        .to_s = MIN(round_up(stay->span.to_ns, NS_PER_S) / NS_PER_S, reading->scope->end_s),
        .finest_s = energy_facts.finest_s,
    };
    g_auto(Plan) plan = { 0 };
    g_autoptr(GHashTable) domains = g_hash_table_new(NULL, NULL);

    plan_make(&plan, reading->scope->tiers, goal);
    for (scan_restart(scan, &plan); scan_next(scan);) {
        const struct entry *domain =
            catalog_entry(reading, CATALOG_DOMAIN, scan_integer(scan, METER_DOMAIN));
        int64_t overlap_ns = scan_overlap_ns(scan, stay->span.from_ns, stay->span.to_ns);
        int64_t span_ns = MIN(scan_span_ns(scan, METER_SPAN_NS), scan->step_s * NS_PER_S);
        double share = overlap_ns < span_ns ? (double)overlap_ns / span_ns : 1;

        if (domain->owner != stay->node || !domain->detail)
            continue;
        sum_uj->is_set = true;
        if (g_hash_table_add(domains, (void *)domain))
            *variance += pow(coverage_rounding_uj(scan), 2);
        for (int part = METER_ATTRIBUTED_UJ; part <= METER_OTHER_UJ; part++) {
            int64_t part_uj = scan_integer(scan, part);

            add_saturating(&sum_uj->integer, share < 1 ? (int64_t)(share * part_uj) : part_uj);
            /* Idle power is even in time, and the rest may lie anywhere in the window. */
            if (part != METER_IDLE_UJ)
                *variance += share * (1 - share) * pow(part_uj, 2);
        }
    }
    if (sum_uj->is_set && (plan.from_s < goal.from_s || plan.to_s > goal.to_s))
        reading_note(reading, "node_energy_j takes a share by time of the windows at a job's "
                              "ends, where finer ones are not kept");
}

static void complete(struct job *job, struct scan *meters)
{
    struct reading *reading = meters->reading;
    const struct scope *scope = reading->scope;
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    struct value *values = job->values;
    double variance = 0;

    for (size_t i = 0; i < job->stays->len; i++) {
        const struct stay *stay = &g_array_index(job->stays, struct stay, i);

        g_hash_table_add(nodes, ID_KEY(stay->node));
        if (reading->coverage->anywhere & COVERED_ENERGY)
            add_node_energy(meters, stay, &values[NODE_ENERGY_J], &variance);
    }
    /* A job without usage used none, as long as anything of its time is kept. */
    if (!job->covered && job->span.to_ns >= scope->first_s * NS_PER_S && scope->end_s)
        job->covered = COVERED_CPU_TIME | (values[NODE_ENERGY_J].is_set ? COVERED_ENERGY : 0);
    job->covered |= job->gpu.is_in_total ? COVERED_ENERGY : 0;
    if (!job->covered)
        reading_note(reading, "cpu_s is null for jobs from before the oldest window that is kept");
    values[START] = value_integer(job->life.from_ns);
    values[END] = value_if(job->life.to_ns != G_MAXINT64, job->life.to_ns);
    values[WALL_S] = value_integer(job->span.to_ns - job->span.from_ns);
    values[CPU_S] = value_if(job->covered & COVERED_CPU_TIME, job->time.cpu_ns);
    values[NODES] = value_integer(g_hash_table_size(nodes));
    values[RANKS] = value_integer(g_hash_table_size(job->ranks));
    values[ENERGY_J] = value_if(job->covered & COVERED_ENERGY, job->time.energy_uj);
    values[ENERGY_ERROR_J] = sampled_energy_error(&job->time, true, job->covered);
    values[NODE_ENERGY_ERROR_J] =
        value_if(values[NODE_ENERGY_J].is_set, fmin(sqrt(variance), 0x1p62));
    gpu_usage_add_energy(&job->gpu, &values[ENERGY_J], NULL, &values[ENERGY_ERROR_J]);
}

static void write_table(struct listing *listing)
{
    struct reading *reading = listing->reading;
    uint64_t given = 0, missing = 0;
    struct cpu_time total = { 0 };
    struct gpu_gaps gaps = { 0 };
    g_auto(Scan) meters = { 0 };
    GHashTableIter iter;
    struct job *job;

    scan_start(&meters, reading, &energy_facts, NULL);
    table_add_columns(reading->table, columns, COLUMNS);
    g_hash_table_iter_init(&iter, listing->jobs);
    while (!reading->error && g_hash_table_iter_next(&iter, NULL, (gpointer *)&job)) {
        job->values[APP] = value_text(job->top_app ? job->top_app->name : NULL);
        job->is_shown = request_allows(reading->request, DIMENSION_JOB_APP, job->values[APP].text);
        if (!job->is_shown)
            continue;
        complete(job, &meters);
        gpu_usage_write(&job->gpu, &job->values[FIRST_OF_GPU], &gaps);
        memcpy(table_add_row(reading->table), job->values, sizeof job->values);
        sampled_add_cpu_time(&total, &job->time);
        given |= job->covered;
        missing |= ~job->covered;
    }
    sampled_report(reading, &total, given, missing);
    gpu_usage_report(reading, &gaps);
}

static bool is_in_shown_job(struct reading *reading, int64_t process, void *data)
{
    const struct listing *listing = data;
    const struct app *app = g_hash_table_lookup(listing->processes, ID_KEY(process));

    return app && app->job->is_shown;
}

static void fill(struct reading *reading)
{
    g_autoptr(GHashTable) jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, job_free);
    g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
    struct listing listing = { reading, jobs, processes };

    scope_read(reading, &cpu_facts);
    coverage_read(reading);
    coverage_read_energy(reading);
    read_stays(&listing);
    sum_usage(&listing);
    gpu_usage_sum(reading, find_gpu_sums, processes);
    write_table(&listing);
    losses_report(reading, is_in_shown_job, &listing);
}

const struct view view_jobs = {
    .name = "jobs",
    .summary = "One row for each job and attempt",
    .filters = DIMENSION_BIT(DIMENSION_NODE) | DIMENSION_BIT(DIMENSION_JOB) |
               DIMENSION_BIT(DIMENSION_ATTEMPT) | DIMENSION_BIT(DIMENSION_KIND) |
               DIMENSION_BIT(DIMENSION_JOB_USER) | DIMENSION_BIT(DIMENSION_ACCOUNT) |
               DIMENSION_BIT(DIMENSION_JOB_APP),
    .default_by = "",
    .default_sort = "-cpu_s",
    .measures = columns,
    .measure_count = COLUMNS,
    .fill = fill,
};
