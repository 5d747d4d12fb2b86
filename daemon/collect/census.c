#include "collect/census.h"

#include <unistd.h>

#include "collect/clocks.h"
#include "model/each.h"

static struct task *take_one(struct tasks *tasks, struct opener *opener, uint32_t pid)
{
    struct process_facts facts;
    struct task *task;

    if (opener_inspect(opener, pid, false, &facts) < 0)
        return NULL;
    int64_t age_ns =
        clock_read_ns(CLOCK_BOOTTIME) - facts.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
    uint64_t now_ns = clock_raw_ns();

    task = tasks_find_or_add(tasks, pid, now_ns);
    task->process->row.start_ns -= age_ns;
    task->image_ns -= MIN((uint64_t)age_ns, now_ns);
    process_learn(task->process, &facts);
    if (facts.is_kernel) {
        task->knows_mappings = true;
        task->next_look_ns = task->next_deep_ns = UINT64_MAX;
    }
    return task;
}

static bool is_same_process(const struct process_row *stored, const struct process_row *found)
{
    /* A row can be stored before its process's first probe. */
    return stored->start_ticks ? stored->start_ticks == found->start_ticks
                               : ABS(stored->start_ns - found->start_ns) < NS_PER_S / 10;
}

static void resume(struct tasks *tasks, const struct resumption *resumption)
{
    g_autoptr(GHashTable) jobs =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)job_unref);

    EACH (struct job_row, row, resumption->jobs)
        g_hash_table_insert(jobs, &row->id, jobs_resume(row));
    EACH (struct process_row, row, resumption->processes) {
        struct task *task = tasks_find(tasks, row->pid);

        if (!task || !is_same_process(row, &task->process->row))
            continue;
        task->process->row.id = row->id;
        task->process->row.start_ns = row->start_ns;
        task->process->facts->rank = row->rank;
        job_assign(&task->process->own_job, g_hash_table_lookup(jobs, &row->job));
        task->process->is_resumed = task->process->own_job;
    }
}

static void mark_ancestors(struct tasks *tasks, uint32_t pid)
{
    struct task *task = tasks_find(tasks, pid);

    for (struct process *at = task ? task->process->parent : NULL; at && !at->launches_daemon;
         at = at->parent)
        at->launches_daemon = true;
}

static GArray *list_processes(struct opener *opener)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    opener_list_processes(opener, pids);
    return pids;
}

void census_take(struct tasks *tasks, struct opener *opener, const struct resumption *resumption,
                 uint32_t daemon_pid)
{
    g_autoptr(GArray) pids = list_processes(opener);

    EACH (uint32_t, pid, pids)
        take_one(tasks, opener, *pid);
    EACH_POINTER (struct task, task, tasks->watched)
        tasks_link_parent(tasks, task);
    tasks->daemon_pid = daemon_pid;
    mark_ancestors(tasks, daemon_pid);
    resume(tasks, resumption);
}

void census_add_latecomers(struct tasks *tasks, struct opener *opener)
{
    g_autoptr(GArray) pids = list_processes(opener);

    EACH (uint32_t, pid, pids)
        tasks_find_or_add(tasks, *pid, clock_raw_ns());
}

void census_take_child(struct tasks *tasks, struct opener *opener, uint32_t pid)
{
    struct task *task = tasks_find_or_add(tasks, pid, clock_raw_ns());
    struct process_facts facts;

    if (opener_inspect(opener, pid, true, &facts) == 0)
        process_learn(task->process, &facts);
    task->knows_cpu = task->knows_threads = true;
    task->threads = 1;
}
