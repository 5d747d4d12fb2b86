#include "collect/jobs.h"

#include <string.h>

#include "model/each.h"

/* A probe that has not come back by then is not waited for. */
#define UNSETTLED_ROUNDS_MAX 8

struct jobs {
    char *node;
    bool is_one_tree;
    struct job *tree; /* the only job then */
    int64_t last_id;
    unsigned round;
    GHashTable *running; /* by key */
    GPtrArray *changed;
};

struct jobs *jobs_new(const char *node, bool is_one_tree, int64_t last_id)
{
    struct jobs *jobs = g_new(struct jobs, 1);

    *jobs = (struct jobs){
        .node = g_strdup(node),
        .is_one_tree = is_one_tree,
        .last_id = last_id,
        .round = 1,
        .running = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)job_unref),
        .changed = g_ptr_array_new_with_free_func((GDestroyNotify)job_unref),
    };
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    g_hash_table_unref(jobs->running);
    g_ptr_array_unref(jobs->changed);
    job_unref(jobs->tree);
    g_free(jobs->node);
    g_free(jobs);
}

static void mark_changed(struct jobs *jobs, struct job *job)
{
    if (!job->is_changed)
        g_ptr_array_add(jobs->changed, job_ref(job));
    job->is_changed = true;
}

struct job *jobs_resume(const struct job_row *row)
{
    struct job *job = g_new0(struct job, 1);

    job->references = 1;
    job->row = *row;
    return job;
}

/* Makes the process's own job, unless it has one of that kind, and lets others find it. */
static struct job *own_job(struct jobs *jobs, struct process *process, enum job_kind kind,
                           const char *key, const char *name)
{
    struct job *job = process->own_job;

    if (!job || job->row.kind != kind || (job->key && strcmp(job->key, key) != 0)) {
        struct job_row row = { .kind = kind, .uid = UID_UNKNOWN, .start_ns = INT64_MAX };

        g_strlcpy(row.name, name, sizeof row.name);
        job_unref(job);
        job = process->own_job = jobs_resume(&row);
    }
    if (!job->key)
        job->key = g_strdup(key);
    g_hash_table_replace(jobs->running, job->key, job_ref(job));
    return job;
}

static bool is_sluid(const struct job_key *key)
{
    return key->kind == JOB_SLURM && !g_ascii_isdigit(*key->id);
}

/* The manager's own helpers in a job are root's, so the first other user is its owner. */
static void learn_owner_and_labels(struct job *job, const struct process *process)
{
    const struct process_facts *facts = process->facts;
    struct job_row *row = &job->row;

    if (facts->job.uid != UID_UNKNOWN)
        row->uid = facts->job.uid;
    else if (row->uid == UID_UNKNOWN ||
             (!row->uid && job_kind_is_allocated(row->kind) && !facts->is_private))
        row->uid = facts->uid;
    if (facts->slurm_job && is_sluid(&facts->job))
        g_snprintf(row->name, sizeof row->name, "%u", facts->slurm_job);
    if (*facts->job.alias)
        g_strlcpy(row->alias, facts->job.alias, sizeof row->alias);
    if (facts->uid != row->uid || !job_kind_is_allocated(row->kind))
        return;
    if (!*row->alias)
        g_strlcpy(row->alias, facts->alias, sizeof row->alias);
    if (!*row->account)
        g_strlcpy(row->account, facts->account, sizeof row->account);
    row->attempt = MAX(row->attempt, facts->attempt);
    job->has_labels |= row->uid != 0 && process->is_settled;
}

/* A process stays in its job, even once others can no longer join that. */
static struct job *find_job(struct jobs *jobs, const struct process *process, const char *key)
{
    if (process->job && !g_strcmp0(process->job->key, key))
        return process->job;
    return g_hash_table_lookup(jobs->running, key);
}

static struct job *job_of_cgroup(struct jobs *jobs, struct process *process)
{
    const struct process_facts *facts = process->facts;
    g_autofree char *key = g_strdup_printf("%d %s", facts->job.kind, facts->job.id);
    struct job *job = find_job(jobs, process, key);

    /* After a restart, a process that has no earlier row can come first. */
    if (job && !job->row.id && process->is_resumed)
        job->row = process->own_job->row;
    /* A requeued job can come back before the last of its earlier attempt has gone. */
    if (job && job != process->job && job->has_labels && facts->uid == job->row.uid &&
        facts->attempt > job->row.attempt)
        job = NULL;
    if (!job)
        job = own_job(jobs, process, facts->job.kind, key, facts->job.id);
    learn_owner_and_labels(job, process);
    return job;
}

/* A command job has one owner; a setuid program stays in it, seen by administrators only. */
static bool may_be_in(const struct process *process, const struct job *command)
{
    return process->row.is_private || process->row.uid == command->row.uid;
}

/* A shell with job control puts a pipeline's commands into the first one's process group. */
static uint32_t pipeline_leader_pid(const struct process *process)
{
    if (process->facts && process->parent_is_prompt && process->prompt_group_pid &&
        process->facts->group_pid && process->facts->group_pid != process->prompt_group_pid)
        return process->facts->group_pid;
    return process->row.pid;
}

/* Gives NULL if the pipeline is another user's. */
static struct job *job_led_by(struct jobs *jobs, struct process *process, uint32_t leader_pid)
{
    g_autofree char *key = g_strdup_printf("%u", leader_pid);
    g_autofree char *name = g_strdup_printf("%s-%u", jobs->node, leader_pid);
    struct job *job = find_job(jobs, process, key);
    bool is_leader = leader_pid == process->row.pid;

    if (job && !is_leader)
        return may_be_in(process, job) ? job : NULL;
    if (job && job->lacks_leader && may_be_in(process, job))
        job_assign(&process->own_job, job);
    job = own_job(jobs, process, JOB_COMMAND, key, name);
    job->lacks_leader = !is_leader;
    /* One that drops its privileges does not give its children away. */
    if (job->row.uid == UID_UNKNOWN || !process->row.is_private)
        job->row.uid = process->row.uid;
    return job;
}

static struct job *job_of_command(struct jobs *jobs, struct process *process)
{
    return job_led_by(jobs, process, pipeline_leader_pid(process))
               ?: job_led_by(jobs, process, process->row.pid);
}

static bool is_interactive_shell(const struct process *process)
{
    return process->facts && process->facts->shell == SHELL_INTERACTIVE &&
           process_name_is_shell(process->row.app);
}

/* A subshell that an interactive shell runs as a job of its own. */
static bool is_job_control_leader(const struct process *process)
{
    return process->facts && process->facts->group_pid == process->row.pid &&
           is_interactive_shell(process);
}

/* Whether the commands that it starts are jobs, rather than parts of one. */
static bool is_prompt(const struct process *process, bool is_enclosed)
{
    if (process->launches_daemon)
        return process->row.pid != 1;
    if (process->is_fork)
        return process->parent_is_prompt && !is_job_control_leader(process);
    if (is_interactive_shell(process))
        return true;
    return !is_enclosed && !process->parent_is_prompt && process_name_is_shell(process->row.app) &&
           !(process->facts && process->facts->shell == SHELL_SCRIPT);
}

static struct job *choose_job(struct jobs *jobs, struct process *process)
{
    const struct process_facts *facts = process->facts;
    enum job_kind cgroup = facts ? facts->job.kind : JOB_NONE;
    struct job *around = process->parent_job;
    bool is_inside_command = around && around->row.kind == JOB_COMMAND;
    bool is_enclosed = is_inside_command && may_be_in(process, around);

    process->is_prompt = process->leaves_service = false;
    if (jobs->tree)
        return jobs->tree;
    if (around && !facts && !is_inside_command)
        return around;
    if (job_kind_is_allocated(cgroup))
        return job_of_cgroup(jobs, process);
    if (jobs->is_one_tree)
        return job_of_command(jobs, process);
    /* The processes that tied it to its job may have gone since. */
    if (process->is_resumed && process->own_job->row.kind == JOB_COMMAND) {
        process->leaves_service = cgroup == JOB_SERVICE;
        return process->own_job;
    }
    /* Without pam_systemd, logins stay in the cgroup of sshd's service. */
    if (!facts || cgroup == JOB_SERVICE)
        process->leaves_service = process->parent_leaves_service || process->launches_daemon ||
                                  is_interactive_shell(process);
    if (cgroup == JOB_SERVICE && !process->leaves_service)
        return job_of_cgroup(jobs, process);
    process->is_prompt = is_prompt(process, is_enclosed);
    if (process->is_prompt || process->row.pid == 1 || process->row.uid == UID_UNKNOWN ||
        (facts && facts->is_kernel))
        return NULL;
    if (is_enclosed)
        return around;
    if (process->is_fork && !is_inside_command && !is_job_control_leader(process))
        return NULL;
    return job_of_command(jobs, process);
}

static void learn_identity(struct process *process)
{
    const struct process *parent = process->parent;
    const struct process_facts *facts = process->facts;
    struct process_row *row = &process->row;

    if (parent) {
        job_assign(&process->parent_job, parent->job);
        process->parent_is_prompt = parent->is_prompt;
        process->parent_leaves_service = parent->leaves_service;
        process->prompt_group_pid =
            parent->facts && !parent->is_fork ? parent->facts->group_pid : parent->prompt_group_pid;
    }
    if (facts) {
        row->uid = facts->uid;
        row->is_private = facts->is_private;
        row->rank = facts->rank;
        g_strlcpy(row->job_step, facts->job.step, sizeof row->job_step);
        return;
    }
    if (parent) {
        row->uid = parent->row.uid;
        row->is_private = parent->row.is_private;
        row->rank = parent->row.rank;
        g_strlcpy(row->job_step, parent->row.job_step, sizeof row->job_step);
    }
    if (process->agent_uid != UID_UNKNOWN && process->agent_uid != row->uid) {
        row->uid = process->agent_uid;
        /* A change of user makes a process non-dumpable, until its next exec. */
        row->is_private = process->is_fork;
    }
    row->is_private |= process->is_setuid;
}

/* Whether its job from before a restart still fits it. */
static bool can_resume(const struct process *process)
{
    const struct job *earlier = process->own_job;
    const struct job_key *key = process->facts ? &process->facts->job : NULL;

    if (earlier->row.kind == JOB_COMMAND)
        return may_be_in(process, earlier) && !process->launches_daemon;
    return key && earlier->row.kind == key->kind &&
           (!strcmp(earlier->row.name, key->id) || is_sluid(key));
}

static void stop_counting(struct jobs *jobs, struct process *process)
{
    if (process->job && process->is_counted) {
        process->job->running--;
        mark_changed(jobs, process->job);
    }
    process->is_counted = false;
}

static void place_one(struct jobs *jobs, struct process *process)
{
    bool is_known = process->facts || process->row.end_ns;
    struct job *job;

    process->is_settled = (is_known && (!process->parent || process->parent->is_settled)) ||
                          ++process->unsettled_rounds > UNSETTLED_ROUNDS_MAX;
    learn_identity(process);
    if (process->is_resumed && !can_resume(process)) {
        process->is_resumed = false;
        job_assign(&process->own_job, NULL);
    }
    job = choose_job(jobs, process);
    stop_counting(jobs, process);
    job_assign(&process->job, job);
    if (jobs->is_one_tree)
        job_assign(&jobs->tree, job);
    if (job) {
        job->running++;
        job->row.start_ns = MIN(job->row.start_ns, process->row.start_ns);
        process->is_counted = true;
        mark_changed(jobs, job);
    }
    if (process->is_settled)
        process_unref(g_steal_pointer(&process->parent));
}

void jobs_place(struct jobs *jobs, struct process *process)
{
    g_autoptr(GPtrArray) line = g_ptr_array_new();

    /* Ancestors come first. A loop, since a chain of forks can be longer than the stack. */
    for (struct process *at = process; at && at->round != jobs->round; at = at->parent) {
        if (at != process && at->is_settled && !at->is_touched)
            break;
        at->round = jobs->round;
        g_ptr_array_add(line, at);
    }
    for (guint i = line->len; i-- > 0;)
        place_one(jobs, line->pdata[i]);
}

void jobs_leave(struct jobs *jobs, struct process *process)
{
    if (process->job)
        process->job->last_exit_ns = MAX(process->job->last_exit_ns, process->row.end_ns);
    stop_counting(jobs, process);
}

int64_t jobs_list(struct jobs *jobs, struct job *job)
{
    if (!job)
        return 0;
    if (!job->row.id) {
        job->row.id = ++jobs->last_id;
        mark_changed(jobs, job);
    }
    return job->row.id;
}

void jobs_end_round(struct jobs *jobs, GArray *rows)
{
    EACH_POINTER (struct job, job, jobs->changed) {
        job->is_changed = false;
        job->row.end_ns = job->running ? 0 : MAX(job->last_exit_ns, job->row.start_ns);
        if (!job->running && job->key && g_hash_table_lookup(jobs->running, job->key) == job)
            g_hash_table_remove(jobs->running, job->key);
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): padding costs a rewrite at most */
        if (job->row.id && memcmp(&job->row, &job->stored, sizeof job->row) != 0) {
            memcpy(&job->stored, &job->row, sizeof job->row);
            g_array_append_val(rows, job->row);
        }
    }
    g_ptr_array_set_size(jobs->changed, 0);
    jobs->round++;
}
