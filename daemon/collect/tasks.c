#include "collect/tasks.h"

#include <errno.h>

#include "model/each.h"
#include "model/units.h"

static void task_free(void *data)
{
    struct task *task = data;

    process_unref(task->process);
    address_space_unref(task->space);
    g_free(task);
}

void tasks_init(struct tasks *tasks, struct roster *roster, struct agents *agents,
                struct batch *batch)
{
    *tasks = (struct tasks){
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, task_free),
        .watched = g_ptr_array_new(),
        .roster = roster,
        .agents = agents,
        .batch = batch,
        .kernel = mapping_new(&(struct mapping_facts){ .path = MAPPING_KERNEL }, 0),
    };
}

void tasks_clear(struct tasks *tasks)
{
    g_hash_table_unref(tasks->by_pid);
    g_ptr_array_unref(tasks->watched);
    mapping_unref(tasks->kernel);
}

struct task *tasks_find(const struct tasks *tasks, uint32_t pid)
{
    return g_hash_table_lookup(tasks->by_pid, GUINT_TO_POINTER(pid));
}

void tasks_watch(struct tasks *tasks, struct task *task)
{
    if (!task->is_watched)
        g_ptr_array_add(tasks->watched, task);
    task->is_watched = true;
}

static bool has_ended(const struct task *task)
{
    return task->process->row.end_ns != 0;
}

void tasks_end(struct tasks *tasks, struct task *task, uint64_t time_ns)
{
    struct process *process = task->process;

    if (has_ended(task))
        return;
    task->exit_ns = time_ns;
    process->row.end_ns = MAX((int64_t)time_ns + tasks->epoch_offset_ns, process->row.start_ns);
    agents_detach(tasks->agents, process, time_ns);
    roster_touch(tasks->roster, process);
    tasks_watch(tasks, task);
}

static void begin_image(struct tasks *tasks, struct task *task, uint32_t pid,
                        struct process *parent, uint64_t time_ns)
{
    struct process *before = task->process;

    task->process = process_new(pid, parent, time_ns + tasks->epoch_offset_ns);
    process_unref(before);
    task->image_ns = time_ns;
    task->exit_ns = task->next_look_ns = task->next_deep_ns = task->deep_gap_ns = 0;
    roster_touch(tasks->roster, task->process);
    tasks_watch(tasks, task);
}

/* Whoever held the pid before has gone, whether or not we saw that. */
static struct task *begin_task(struct tasks *tasks, uint32_t pid, struct process *parent,
                               uint64_t time_ns)
{
    struct task *task = tasks_find(tasks, pid);

    if (task) {
        tasks_end(tasks, task, time_ns);
        address_space_unref(task->space);
        *task = (struct task){ .process = task->process, .is_watched = task->is_watched };
    } else {
        task = g_new0(struct task, 1);
        g_hash_table_insert(tasks->by_pid, GUINT_TO_POINTER(pid), task);
    }
    begin_image(tasks, task, pid, parent, time_ns);
    return task;
}

struct task *tasks_find_or_add(struct tasks *tasks, uint32_t pid, uint64_t time_ns)
{
    struct task *task = tasks_find(tasks, pid);

    return task ? task : begin_task(tasks, pid, NULL, time_ns);
}

/* For what only a living process does. If ours has ended, the record of a fork was lost. */
static struct task *living_task(struct tasks *tasks, const struct record *record, uint32_t pid)
{
    struct task *task = tasks_find(tasks, pid);

    return task && !has_ended(task) ? task : begin_task(tasks, pid, NULL, record->time_ns);
}

/* 0 is the idle task or one outside our pid namespace, and -1 one that has been reaped. */
static bool is_pid(uint32_t pid)
{
    return pid && pid != UINT32_MAX;
}

static void take_fork(struct tasks *tasks, const struct record *record)
{
    struct task *parent = NULL, *task;

    if (record->tid != record->pid) {
        task = living_task(tasks, record, record->pid);
        task->threads++;
        agents_thread_started(task->process, record->tid, record->parent_tid);
        if (task->process->agent && task->process->facts && task->process->facts->is_namespaced) {
            task->wants_threads = true;
            tasks_watch(tasks, task);
        }
        return;
    }
    if (is_pid(record->parent_pid))
        parent = living_task(tasks, record, record->parent_pid);
    task = begin_task(tasks, record->pid, parent ? parent->process : NULL, record->time_ns);
    task->process->is_fork = task->knows_threads = task->knows_cpu = true;
    task->threads = 1;
    task->space = parent ? address_space_ref(parent->space) : NULL;
    task->has_parents_mappings = true;
    task->knows_mappings = parent && parent->knows_mappings;
    tasks->has_forked = true;
    tasks->busy_ns = record->time_ns;
}

static void take_exec(struct tasks *tasks, struct task *task, const struct record *record)
{
    tasks_end(tasks, task, record->time_ns);
    begin_image(tasks, task, record->pid, task->process, record->time_ns);
    g_strlcpy(task->process->row.app, record->name, sizeof task->process->row.app);
    address_space_unref(g_steal_pointer(&task->space));
    task->has_parents_mappings = false;
    task->knows_mappings = task->knows_threads = true;
    task->threads = 1;
    tasks->busy_ns = record->time_ns;
}

static void take_exit(struct tasks *tasks, struct task *task, const struct record *record)
{
    /* For an exec that leaves a process non-dumpable, the kernel reports an exit right after the
     * new name and before the first mapping. A probe tells that from an exec that failed late. */
    if (task->knows_threads && !task->process->is_fork && !task->space &&
        !task->process->is_setuid) {
        task->process->is_setuid = true;
        task->knows_threads = false;
        return;
    }
    agents_thread_exited(task->process, record->tid, record->time_ns);
    task->threads--;
    if (record->tid != record->pid && !task->exit_ns)
        return;
    task->exit_ns = record->time_ns;
    if (task->knows_threads && task->threads <= 0) {
        tasks_end(tasks, task, record->time_ns);
    } else {
        /* Other threads may go on; a probe will tell. */
        task->next_look_ns = 0;
        tasks_watch(tasks, task);
    }
}

void tasks_take_record(struct tasks *tasks, const struct record *record)
{
    struct task *task;

    tasks->has_lost |= record->kind == RECORD_LOST;
    if (record->kind == RECORD_LOST || record->kind == RECORD_THROTTLE ||
        record->kind == RECORD_UNTHROTTLE || !is_pid(record->pid))
        return;
    if (record->kind == RECORD_FORK) {
        take_fork(tasks, record);
        return;
    }
    task = record->kind == RECORD_EXEC || record->kind == RECORD_EXIT
               ? tasks_find_or_add(tasks, record->pid, record->time_ns)
               : living_task(tasks, record, record->pid);
    if (record->kind == RECORD_EXEC) {
        take_exec(tasks, task, record);
    } else if (record->kind == RECORD_EXIT) {
        take_exit(tasks, task, record);
    } else if (record->kind == RECORD_MAPPING) {
        task->knows_threads |= task->process->is_setuid && !task->space;
        struct mapping *mapping =
            mapping_new(&record->mapping, record->time_ns + tasks->epoch_offset_ns);

        agents_expect_mapping(task->process, mapping, record->time_ns);
        address_space_add(&task->space, mapping);
    } else if (record->kind == RECORD_RENAME && record->tid == record->pid) {
        g_strlcpy(task->process->row.app, record->name, sizeof task->process->row.app);
        roster_touch(tasks->roster, task->process);
    }
}

static void locate(struct tasks *tasks, struct task *task, struct sample *sample, bool is_kernel)
{
    struct mapping *mapping =
        is_kernel ? tasks->kernel : address_space_find(task->space, sample->address);

    sample->mapping = mapping_ref(mapping);
    if (mapping && tasks->code.sampled)
        tasks->code.sampled(tasks->code.data, mapping, task->process->row.pid, sample->address);
}

static struct stack *find_callers(const struct tasks *tasks, const struct task *task,
                                  const struct capture *capture)
{
    struct whereabouts where = {
        task->process->row.pid,
        task->space,
        tasks->kernel,
        .awaits_mappings =
            !task->knows_mappings && !has_ended(task) && (task->is_probing || !task->next_deep_ns),
    };

    return tasks->code.unwind(tasks->code.data, capture, &where);
}

void tasks_take_sample(struct tasks *tasks, const struct record *record, struct sample *sample)
{
    if (!is_pid(record->pid))
        return;
    struct task *task = record->sample.is_kernel
                            ? tasks_find_or_add(tasks, record->pid, record->time_ns)
                            : living_task(tasks, record, record->pid);
    struct process *process = task->process;

    if (!is_pid(sample->tid))
        sample->tid = 0;
    sample->subject = &process->subject;
    sample->time_ns = record->time_ns;
    if (task->has_parents_mappings)
        address_space_part(&task->space, record->time_ns + tasks->epoch_offset_ns);
    task->has_parents_mappings = false;
    locate(tasks, task, sample, record->sample.is_kernel);
    if (record->sample.capture)
        sample->callers = find_callers(tasks, task, record->sample.capture);
    agents_place(process, record->time_ns, sample);
    if (!process->samples)
        process->samples = g_array_new(FALSE, FALSE, sizeof(guint));
    g_array_append_val(process->samples, tasks->batch->samples->len);
    g_array_append_val(tasks->batch->samples, *sample);
    if (sample->event == EVENT_CPU_CLOCK) {
        process->subject.sampled_ns += sample->weight;
        task->expected_cpu_ns += sample->weight;
        tasks->accounted_cpu_ns += sample->weight;
        task->recent_samples += record->time_ns >= tasks->recent_ns;
    }
    task->sampled_ns = record->time_ns;
    roster_touch(tasks->roster, process);
    tasks_watch(tasks, task);
}

/* Whether the holder of a parent's pid can be that parent, rather than a later heir to it. */
static bool can_be_parent(const struct process *parent, const struct process *child)
{
    if (parent->row.end_ns || parent->row.start_ticks > child->row.start_ticks)
        return false;
    while (parent && parent != child)
        parent = parent->parent;
    return !parent;
}

void tasks_link_parent(struct tasks *tasks, struct task *task)
{
    struct process *process = task->process;
    struct task *parent = tasks_find(tasks, process->facts->parent_pid);

    if (!process->parent && !process->is_settled && parent &&
        can_be_parent(parent->process, process))
        process->parent = process_ref(parent->process);
}

static void take_mappings(struct tasks *tasks, struct task *task, const GPtrArray *mappings)
{
    EACH_POINTER (struct mapping, mapping, mappings)
        address_space_add(&task->space, mapping_ref(mapping));
    task->knows_mappings = true;
    if (!task->process->samples)
        return;
    EACH (guint, index, task->process->samples) {
        struct sample *sample = &g_array_index(tasks->batch->samples, struct sample, *index);

        if (!sample->mapping)
            locate(tasks, task, sample, false);
    }
}

/* Returns the task that the probe saw, or NULL if it says nothing about one that lives. */
static struct task *probed_task(struct tasks *tasks, const struct probe *probe)
{
    struct task *task = tasks_find(tasks, probe->pid);

    if (!task)
        return NULL;
    task->is_probing = false;
    if (has_ended(task) || probe->began_ns < task->image_ns)
        return NULL;
    /* With its threads counted, the record of its exit is still to come. */
    if (probe->failure == -ESRCH && !task->knows_threads)
        tasks_end(tasks, task, task->exit_ns ? task->exit_ns : probe->began_ns);
    if (probe->failure)
        return NULL;
    if (task->process->facts && task->process->facts->start_ticks != probe->facts.start_ticks)
        return begin_task(tasks, probe->pid, NULL, probe->began_ns);
    return task;
}

void tasks_take_probe(struct tasks *tasks, const struct probe *probe, struct agent_reader *reader)
{
    struct task *task = probed_task(tasks, probe);

    if (!task) {
        g_clear_pointer(&reader, agent_reader_free);
        return;
    }
    process_learn(task->process, &probe->facts);
    tasks_link_parent(tasks, task);
    roster_touch(tasks->roster, task->process);
    task->knows_mappings |= probe->facts.is_kernel;
    if (probe->mappings)
        take_mappings(tasks, task, probe->mappings);
    if (probe->mappings && tasks->code.probed)
        tasks->code.probed(tasks->code.data, probe->pid, task->space);
    if (probe->agent_fd >= 0)
        agents_attach(tasks->agents, task->process, reader, probe->facts.uid, true);
    agents_follow_space(task->process, &task->space, &tasks->code);
    if (probe->threads)
        agents_learn_threads(tasks->agents, task->process, probe->threads);
}

void tasks_take_hello(struct tasks *tasks, const struct agent_hello *hello, uint64_t time_ns)
{
    struct task *task = is_pid(hello->pid) ? tasks_find_or_add(tasks, hello->pid, time_ns) : NULL;
    const struct process_facts *facts = task ? task->process->facts : NULL;
    /* The agent says when it came, and could so name an earlier holder of its pid. */
    bool is_stranger =
        facts && facts->uid && !facts->is_private && hello->uid && facts->uid != hello->uid;

    if (!task || has_ended(task) || is_stranger) {
        if (hello->reader)
            agent_reader_free(hello->reader);
        /* It came too late, which counts as a loss. */
        if (task && !is_stranger)
            agents_attach(tasks->agents, task->process, NULL, hello->uid, false);
        return;
    }
    task->process->agent_uid = hello->uid;
    task->wants_threads = !facts || facts->is_namespaced;
    tasks_watch(tasks, task);
    agents_attach(tasks->agents, task->process, hello->reader, hello->uid, false);
    agents_follow_space(task->process, &task->space, &tasks->code);
}

void tasks_sweep(struct tasks *tasks, uint64_t since_ns)
{
    for (guint i = tasks->watched->len; i-- > 0;) {
        struct task *task = tasks->watched->pdata[i];
        /* Once its leader has gone, no further record need come: only a probe can end it. */
        bool is_awaited = task->is_probing || task->wants_threads || !task->next_look_ns ||
                          (task->exit_ns && !task->knows_threads) ||
                          since_ns < task->image_ns + TASK_YOUNG_NS;

        /* An ended one stays while it is sampled, which it is as the kernel frees its memory. */
        if (task->sampled_ns >= since_ns ||
            (has_ended(task) ? task->exit_ns >= since_ns : is_awaited))
            continue;
        g_ptr_array_remove_index_fast(tasks->watched, i);
        task->is_watched = false;
        if (has_ended(task))
            g_hash_table_remove(tasks->by_pid, GUINT_TO_POINTER(task->process->row.pid));
    }
}
