#include "collect/process.h"

#include <string.h>

struct process *process_new(uint32_t pid, struct process *parent, int64_t start_ns)
{
    struct process *process = g_new0(struct process, 1);

    process->references = 1;
    process->parent = process_ref(parent);
    process->agent_uid = process->row.uid = UID_UNKNOWN;
    process->row.pid = pid;
    process->row.rank = RANK_NONE;
    process->row.start_ns = start_ns;
    if (parent)
        memcpy(process->row.app, parent->row.app, sizeof process->row.app);
    return process;
}

struct process *process_ref(struct process *process)
{
    if (process)
        process->references++;
    return process;
}

void process_unref(struct process *process)
{
    while (process && !--process->references) {
        struct process *parent = process->parent;

        job_unref(process->job);
        job_unref(process->parent_job);
        job_unref(process->own_job);
        g_clear_pointer(&process->samples, g_array_unref);
        g_clear_pointer(&process->creators, g_hash_table_unref);
        g_free(process->facts);
        g_free(process);
        process = parent;
    }
}

struct job *job_ref(struct job *job)
{
    if (job)
        job->references++;
    return job;
}

void job_unref(struct job *job)
{
    if (!job || --job->references)
        return;
    g_free(job->key);
    g_free(job);
}

void job_assign(struct job **slot, struct job *job)
{
    job_ref(job);
    job_unref(*slot);
    *slot = job;
}

void process_learn(struct process *process, const struct process_facts *facts)
{
    struct process_facts *known = process->facts;
    struct process_facts merged = *facts;

    /* Only a deep look has labels, and a program may overwrite its environment later. */
    if (known) {
        if (known->rank != RANK_NONE)
            merged.rank = known->rank;
        merged.links_agent |= known->links_agent;
        merged.attempt = MAX(merged.attempt, known->attempt);
        if (!*merged.account)
            memcpy(merged.account, known->account, sizeof merged.account);
        if (!*merged.alias)
            memcpy(merged.alias, known->alias, sizeof merged.alias);
        /* A step daemon leaves its cgroup at the end, in order to remove it. */
        if (job_kind_is_allocated(known->job.kind) && merged.job.kind == JOB_NONE)
            merged.job = known->job;
    } else {
        process->facts = g_new(struct process_facts, 1);
    }
    *process->facts = merged;
    process->row.start_ticks = facts->start_ticks;
    memcpy(process->row.app, facts->name, sizeof process->row.app);
}
