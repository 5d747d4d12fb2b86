/* store_fill FILE LOAD RANKS: writes generated windows through the real writer, and prints the CPU
 * seconds that this took for each second of the last minute. store_rows.py explains the method. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "model/each.h"
#include "model/units.h"
#include "store/quota.h"
#include "store/writer.h"
#include "store_program.h"

#define START_S INT64_C(1798761600)
#define HOUR_S 3600
/* Just before an hour closes, when a query has the most fine windows to read. */
#define END_S (24 * HOUR_S - 5)
#define LAST_MINUTE_S (24 * HOUR_S - 60)
#define JOBS 4
#define PROGRAMS 6
/* The others have no agent, and so no phases but the MPI calls that their stacks show. */
#define PROGRAMS_WITH_AGENT 4
#define BUSY_W 3
#define IDLE_W 1

/* For each CPU, as collect/event_set.c sets them at 99 Hz, with 1,000 page faults a second. */
static const struct event {
    const char *name;
    double rate_hz;
    int64_t period;
    double spread; /* of one sample's amount */
    bool is_fault;
} events[] = {
    { "cpu-clock", 99, NS_PER_S / 99, 0.02 },
    { "cycles", 49.5, 60606061, 0.1 },
    { "instructions", 49.5, 60606061, 0.1 },
    { "page-faults", 59, 17, 0.1, true },
};

struct job {
    struct job_row row;
    int64_t first_process, end_s, functions_from_s;
    int ranks, first_cpu;
    const struct program *program;
};

static struct node {
    struct writer *writer;
    struct quota *quota;
    GRand *random;
    struct job jobs[JOBS];
    int64_t last_job, last_process;
    struct phase_path *phases[PHASES], *calls[PHASES];
    struct program programs[PROGRAMS];
    double writing_s;
} node;

static int64_t poisson(double mean)
{
    int64_t count = 0;

    if (mean > 20)
        return llround(mean + sqrt(3 * mean) * g_rand_double_range(node.random, -1, 1));
    for (double left = exp(mean); (left *= g_rand_double(node.random)) > 1;)
        count++;
    return count;
}

static struct usage_row draw(struct series_key series, int cpu, uint32_t event, double busy_s)
{
    int64_t samples = poisson(events[event].rate_hz * busy_s);
    double error = samples ? sqrt(3.0 * samples) * g_rand_double_range(node.random, -1, 1) : 0;
    int64_t amount = (samples + error * events[event].spread) * events[event].period;
    int64_t us = event ? 0 : amount / NS_PER_US;

    return (struct usage_row){ series, event, cpu, samples, amount, BUSY_W * us, IDLE_W * us };
}

static void add_usage(struct window *window, struct usage_row row)
{
    if (!row.samples)
        return;
    phase_path_ref(row.series.path);
    g_array_append_val(window->usage, row);
}

static void add_code(struct window *window, const struct job *job, struct usage_row usage,
                     const struct place *place, struct stack *callers)
{
    struct code_row row = {
        usage, window->time_s / 10 * 10, { job->program->mapping, 0, place->location }, callers
    };

    if (!usage.samples)
        return;
    phase_path_ref(usage.series.path);
    mapping_ref(row.leaf.mapping);
    stack_ref(callers);
    g_array_append_val(window->code, row);
}

static void add_phase(struct window *window, struct series_key series, int64_t calls, int64_t ns)
{
    struct phase_row row = { series.process,
                             { phase_path_ref(series.path), series.tid, 0, -1, 0, calls, ns, ns } };
    struct cursor_row cursor = { series.process, { 1, window->cursors->len, calls, ns, ns } };

    g_array_append_val(window->phases, row);
    g_array_append_val(window->cursors, cursor);
}

static bool has_agent(const struct job *job)
{
    return job->program < node.programs + PROGRAMS_WITH_AGENT;
}

static struct series_key series_of(const struct job *job, int rank, int phase, enum state state)
{
    int64_t process = job->first_process + rank;
    struct phase_path *inferred = state == STATE_MPI ? node.calls[phase] : NULL;

    return (struct series_key){ process, has_agent(job) ? node.phases[phase] : inferred,
                                1000 + process, state };
}

static double share_of(const struct place *place, uint32_t event)
{
    return events[event].is_fault ? place->fault_share : place->time_share;
}

static void add_functions(struct window *window, const struct job *job, int rank, int64_t span_s)
{
    for (uint32_t event = 0; event < G_N_ELEMENTS(events); event++) {
        int ways = event ? 1 : WAYS;

        EACH (struct place, place, job->program->places) {
            struct series_key series = series_of(job, rank, place->phase, place->state);

            for (int way = 0; way < ways; way++)
                add_code(window, job,
                         draw(series, job->first_cpu + rank, event,
                              span_s * share_of(place, event) * skewed_share(way, ways)),
                         place, event ? NULL : place->callers[way]);
        }
    }
}

static void add_totals(struct window *window, const struct job *job, int rank, int64_t span_s)
{
    for (uint32_t event = 0; event < G_N_ELEMENTS(events); event++) {
        double shares[PHASES][STATES] = { 0 };

        EACH (struct place, place, job->program->places)
            shares[place->phase][place->state] += share_of(place, event);
        for (int phase = 0; phase < PHASES; phase++) {
            for (enum state state = 0; state < STATES; state++)
                add_usage(window, draw(series_of(job, rank, phase, state), job->first_cpu + rank,
                                       event, span_s * shares[phase][state]));
        }
    }
    for (int phase = 0; phase < PHASES && has_agent(job); phase++)
        add_phase(window, series_of(job, rank, phase, STATE_UNKNOWN), 100 * span_s,
                  span_s * NS_PER_S / PHASES);
}

static void add_identities(struct window *window, const struct job *job)
{
    g_array_append_val(window->jobs, job->row);
    for (int rank = 0; rank < job->ranks; rank++) {
        int64_t id = job->first_process + rank;
        struct process_row row = { id,    job->row.id,       1000 + id,       job->row.uid, rank,
                                   false, job->row.start_ns, job->row.end_ns, id,           "",
                                   "0" };

        g_strlcpy(row.app, job->program->mapping->path + 1, sizeof row.app);
        g_array_append_val(window->processes, row);
    }
}

/* It runs for one to eight hours. */
static void start_job(struct window *window, struct job *job, int64_t at_s)
{
    int64_t id = ++node.last_job;

    job->row = (struct job_row){ id, JOB_SLURM, 0, 5000 + id % 5, (START_S + at_s) * NS_PER_S };
    snprintf(job->row.name, sizeof job->row.name, "%d", (int)id);
    job->first_process = node.last_process + 1;
    node.last_process += job->ranks;
    job->functions_from_s = at_s;
    job->end_s = at_s + 600 * g_rand_int_range(node.random, 6, 49);
    job->program = &node.programs[g_rand_int_range(node.random, 0, PROGRAMS)];
    add_identities(window, job);
}

/* One window that stands for the span, in its last second. */
static struct window *open_window(int64_t from_s, int64_t span_s, int cpus)
{
    static const char *const domains[] = { "package-0", "package-1", "dram-0", "dram-1" };
    struct window *window = window_new();
    int64_t ns = span_s * NS_PER_S, uj = span_s * cpus * UJ_PER_J / G_N_ELEMENTS(domains);

    window->time_s = START_S + from_s + span_s - 1;
    window->span_ns = ns;
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        g_array_append_val(window->events, ((struct event_row){ events[i].name, ns, ns }));
    for (size_t i = 0; i < G_N_ELEMENTS(domains); i++)
        g_array_append_val(window->energy, ((struct energy_row){ domains[i], true, ns, 0,
                                                                 BUSY_W * uj, IDLE_W * uj }));
    return window;
}

static void write_window(struct window *window)
{
    g_autoptr(GError) error = NULL;
    clock_t start = clock();

    quota_apply(node.quota, window);
    if (!writer_write(node.writer, &window, 1, &error))
        g_error("%s", error->message);
    if (window->span_ns == NS_PER_S)
        node.writing_s += (double)(clock() - start) / CLOCKS_PER_SEC;
    window_free(window);
}

static void write_busy_span(int64_t from_s, int64_t span_s, int ranks)
{
    struct window *window = open_window(from_s, span_s, ranks);
    int64_t to_s = from_s + span_s;
    int64_t function_step_s = to_s <= END_S / HOUR_S * HOUR_S ? HOUR_S : 10;

    for (struct job *job = node.jobs; job < node.jobs + JOBS; job++) {
        if (job->end_s <= from_s)
            start_job(window, job, from_s);
        bool has_functions = to_s % function_step_s == 0 || to_s == job->end_s;

        for (int rank = 0; rank < job->ranks; rank++) {
            add_totals(window, job, rank, span_s);
            if (has_functions)
                add_functions(window, job, rank, to_s - job->functions_from_s);
        }
        if (has_functions)
            job->functions_from_s = to_s;
        if (to_s == job->end_s) {
            job->row.end_ns = (START_S + to_s) * NS_PER_S;
            add_identities(window, job);
        }
    }
    write_window(window);
}

static void write_day(int ranks)
{
    for (int i = 0; i < JOBS; i++) {
        node.jobs[i].first_cpu = ranks * i / JOBS;
        node.jobs[i].ranks = ranks * (i + 1) / JOBS - node.jobs[i].first_cpu;
    }
    for (int64_t at_s = 0, span_s; at_s < END_S; at_s += span_s) {
        span_s = at_s + 600 <= END_S ? 600 : at_s < LAST_MINUTE_S ? 60 : 1;
        write_busy_span(at_s, span_s, ranks);
    }
}

/* One job in which every second has that many series, each with a call and some with a sample. */
static void write_flood(int ranks, int series_count, bool has_new_threads, bool has_new_names)
{
    struct job *job = node.jobs;

    job->ranks = ranks;
    for (int64_t at_s = LAST_MINUTE_S; at_s < END_S; at_s++) {
        struct window *window = open_window(at_s, 1, ranks);

        if (!job->end_s)
            start_job(window, job, at_s);
        const struct place *place = (void *)job->program->places->data;

        for (int i = 0; i < series_count; i++) {
            int serial = (at_s - LAST_MINUTE_S) * series_count + i;
            g_autofree char *name = g_strdup_printf("step %d", has_new_threads ? 0
                                                               : has_new_names ? serial / ranks
                                                                               : i);
            struct series_key series = { 1 + i % ranks, phase_path_new(NULL, name, PHASE_USER),
                                         1000 + (has_new_threads ? serial : i % ranks) };
            struct usage_row usage = draw(series, i % 128, 0, (double)ranks / series_count);

            add_usage(window, usage);
            add_code(window, job, usage, place, place->callers[0]);
            add_phase(window, series, 1, ranks * NS_PER_S / series_count);
            phase_path_unref(series.path);
        }
        write_window(window);
    }
}

int main(int argc, char **argv)
{
    const int seconds = END_S - LAST_MINUTE_S;
    struct resumption resumption = { 0 };
    g_autoptr(GError) error = NULL;

    if (argc != 4)
        g_error("usage: store_fill FILE day|later|threads|names|paths RANKS");
    int ranks = g_ascii_strtoll(argv[3], NULL, 10);

    node.writer = writer_new(&(struct writer_setup){ argv[1], "n1", "boot", { 2LL << 30, true } },
                             &resumption, &error);
    if (!node.writer)
        g_error("%s", error->message);
    node.quota = quota_new(QUOTA_PER_HOUR);
    node.random = g_rand_new_with_seed(1);
    for (int i = 0; i < PHASES; i++) {
        g_autofree char *call = g_strdup_printf("MPI_Call%d", i);

        node.phases[i] = phase_path_new(NULL, (char[]){ 'a' + i, 0 }, PHASE_USER);
        node.calls[i] = phase_path_new(NULL, call, PHASE_INFERRED);
    }
    for (int i = 0; i < PROGRAMS; i++)
        program_init(&node.programs[i], i, node.random);

    if (strcmp(argv[2], "day") == 0)
        write_day(ranks);
    else if (strcmp(argv[2], "later") == 0)
        write_window(open_window(END_S + 24 * HOUR_S, 1, ranks));
    else if (strcmp(argv[2], "threads") == 0)
        write_flood(ranks, 100000 / seconds + 1, true, false);
    else if (strcmp(argv[2], "names") == 0)
        write_flood(ranks, 100 * ranks, false, true);
    else
        write_flood(ranks, 262144, false, false);
    writer_free(node.writer);
    printf("%g\n", node.writing_s / seconds);
    return 0;
}
