#include "collect/roster.h"

#include <string.h>

#include "model/each.h"
#include "model/hash.h"
#include "model/units.h"

/* A process is brief if it ends before both. */
#define BRIEF_LIFE_NS (100 * NS_PER_MS)
#define BRIEF_SAMPLES 2
#define POOL_KEPT_NS (600 * NS_PER_S)

struct roster {
    struct jobs *jobs;
    int64_t last_id;
    GPtrArray *touched;
    GHashTable *pools; /* struct process, by what its members share */
};

static guint pool_hash(gconstpointer key)
{
    const struct process *process = key;

    return g_str_hash(process->row.app) + 31 * (process->row.job + 31 * process->row.uid) +
           process->row.rank;
}

static gboolean pool_equal(gconstpointer a, gconstpointer b)
{
    const struct process_row *x = &((const struct process *)a)->row;
    const struct process_row *y = &((const struct process *)b)->row;

    return x->job == y->job && x->uid == y->uid && x->is_private == y->is_private &&
           x->rank == y->rank && !strcmp(x->app, y->app) && !strcmp(x->job_step, y->job_step);
}

struct roster *roster_new(struct jobs *jobs, int64_t last_id)
{
    struct roster *roster = g_new(struct roster, 1);

    *roster = (struct roster){
        jobs,
        last_id,
        g_ptr_array_new_with_free_func((GDestroyNotify)process_unref),
        g_hash_table_new_full(pool_hash, pool_equal, (GDestroyNotify)process_unref, NULL),
    };
    return roster;
}

void roster_free(struct roster *roster)
{
    g_ptr_array_unref(roster->touched);
    g_hash_table_unref(roster->pools);
    jobs_free(roster->jobs);
    g_free(roster);
}

void roster_touch(struct roster *roster, struct process *process)
{
    if (!process->is_touched)
        g_ptr_array_add(roster->touched, process_ref(process));
    process->is_touched = true;
}

int64_t roster_list(struct roster *roster, struct process *process)
{
    if (!process->is_listed)
        roster_touch(roster, process);
    if (!process->row.id)
        process->row.id = ++roster->last_id;
    process->is_listed = true;
    return process->row.id;
}

static bool has_usage(const struct process *process)
{
    return process->samples || process->subject.correction_ns;
}

/* For one that still runs, so far. */
static bool is_brief(const struct process *process, const struct batch *batch, int64_t now_ns)
{
    const struct process_row *row = &process->row;
    int64_t cpu_ns = process->subject.sampled_ns + process->subject.correction_ns;

    return (row->end_ns ? row->end_ns : now_ns) - row->start_ns < BRIEF_LIFE_NS &&
           cpu_ns <= BRIEF_SAMPLES * batch->period_ns;
}

/* A command that is brief all through is no job worth listing. */
static bool lists_its_job(const struct process *process)
{
    if (!process->job || process->is_listed)
        return process->job;
    if (process->job->row.kind != JOB_COMMAND)
        return process->row.id || has_usage(process);
    /* A row of its own can join the job later, but what goes into a pool cannot. */
    return !process->row.id && has_usage(process) && process->job->running;
}

static void give_ids(struct roster *roster, struct process *process, const struct batch *batch,
                     int64_t now_ns)
{
    if (!is_brief(process, batch, now_ns) && (process->job || has_usage(process)))
        roster_list(roster, process);
    else if (!process->row.id && !process->row.end_ns && has_usage(process))
        process->row.id = ++roster->last_id;
    if (lists_its_job(process))
        jobs_list(roster->jobs, process->job);
}

static void add_subject(struct batch *batch, struct process *process, int64_t now_ns)
{
    struct process_row *row = &process->row;
    int64_t from_ns = MAX(row->start_ns, now_ns - batch->window->span_ns);

    process->subject.process = row->id;
    process->subject.owner =
        hash_mix(hash_mix(row->job ? row->job : -row->id, row->uid), row->is_private) | 1;
    process->subject.is_ended = row->end_ns != 0;
    process->subject.alive_ns = (row->end_ns ? row->end_ns : now_ns) - from_ns;
    g_ptr_array_add(batch->subjects, &process->subject);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): padding costs a rewrite at most */
    if (row->id && memcmp(row, &process->stored, sizeof *row) != 0) {
        memcpy(&process->stored, row, sizeof *row);
        g_array_append_val(batch->window->processes, *row);
    }
}

static void join_pool(struct roster *roster, struct process *process, GPtrArray *active_pools)
{
    struct process *pool = g_hash_table_lookup(roster->pools, process);

    if (!pool) {
        pool = process_new(0, NULL, 0);
        pool->row = process->row;
        pool->row.id = ++roster->last_id;
        pool->row.pid = pool->row.start_ticks = 0;
        g_hash_table_add(roster->pools, pool);
    }
    if (!pool->is_touched)
        g_ptr_array_add(active_pools, pool);
    pool->is_touched = true;
    pool->row.end_ns = MAX(pool->row.end_ns, process->row.end_ns);
    process->subject.pool = &pool->subject;
}

static gboolean pool_is_stale(void *pool, void *unused, void *now_ns)
{
    return ((struct process *)pool)->row.end_ns < *(int64_t *)now_ns - POOL_KEPT_NS;
}

void roster_close_window(struct roster *roster, struct batch *batch, int64_t end_ns)
{
    g_autoptr(GPtrArray) active_pools = g_ptr_array_new();

    g_hash_table_foreach_remove(roster->pools, pool_is_stale, &end_ns);
    EACH_POINTER (struct process, process, roster->touched)
        jobs_place(roster->jobs, process);
    EACH_POINTER (struct process, process, roster->touched) {
        if (process->row.end_ns)
            jobs_leave(roster->jobs, process);
    }
    EACH_POINTER (struct process, process, roster->touched)
        give_ids(roster, process, batch, end_ns);
    EACH_POINTER (struct process, process, roster->touched) {
        process->row.job = process->job ? process->job->row.id : 0;
        if (!process->row.id && has_usage(process))
            join_pool(roster, process, active_pools);
        if (process->row.id || process->subject.pool)
            add_subject(batch, process, end_ns);
    }
    EACH_POINTER (struct process, pool, active_pools) {
        add_subject(batch, pool, end_ns);
        pool->is_touched = false;
    }
    jobs_end_round(roster->jobs, batch->window->jobs);
}

void roster_next_window(struct roster *roster)
{
    g_autoptr(GPtrArray) last = roster->touched;

    roster->touched = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
    EACH_POINTER (struct process, process, last) {
        process->is_touched = false;
        g_clear_pointer(&process->samples, g_array_unref);
        if (process->subject.pool)
            process->subject = (struct subject){ 0 };
        if (!process->is_settled || (!process->is_listed && !process->row.end_ns && process->job))
            roster_touch(roster, process);
    }
}
