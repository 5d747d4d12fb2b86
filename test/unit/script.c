/* Plays a node's history to the collector's tasks, and keeps what a store would. */
#include "script.h"

#include "attribute/attribute.h"

struct script script;

static void start(bool is_one_tree)
{
    g_autoptr(GArray) cursors = g_array_new(FALSE, FALSE, sizeof(struct cursor_row));
    struct roster *roster =
        roster_new(jobs_new("n", is_one_tree, script.jobs->len), script.processes->len);

    batch_init(&script.batch);
    tasks_init(&script.tasks, roster, agents_new(roster, &script.batch, cursors), &script.batch);
    script.window_ns = script.now_ns;
}

static void stop(void)
{
    batch_clear(&script.batch);
    agents_free(script.tasks.agents);
    tasks_clear(&script.tasks);
    roster_free(script.tasks.roster);
    g_clear_pointer(&script.window, window_free);
}

int script_set_up(void **state)
{
    script = (struct script){
        .now_ns = 1000 * NS_PER_S,
        .jobs = g_array_new(FALSE, TRUE, sizeof(struct job_row)),
        .processes = g_array_new(FALSE, TRUE, sizeof(struct process_row)),
        .samples = g_array_new(FALSE, TRUE, sizeof(int64_t)),
    };
    start(false);
    return 0;
}

int script_tear_down(void **state)
{
    stop();
    g_array_unref(script.jobs);
    g_array_unref(script.processes);
    g_array_unref(script.samples);
    script = (struct script){ 0 };
    return 0;
}

void script_restart(bool is_one_tree)
{
    stop();
    start(is_one_tree);
}

void script_record(struct record record)
{
    record.time_ns = script.now_ns += NS_PER_US;
    tasks_take_record(&script.tasks, &record);
}

void script_fork(uint32_t parent, uint32_t pid)
{
    script_record((struct record){ RECORD_FORK, .pid = pid, .tid = pid, .parent_pid = parent });
}

void script_thread(uint32_t pid, uint32_t tid)
{
    script_record((struct record){ RECORD_FORK, .pid = pid, .tid = tid, .parent_pid = pid });
}

static void exec_as_the_kernel_reports(uint32_t pid, const char *name, bool is_setuid)
{
    script_record((struct record){ RECORD_EXEC, .pid = pid, .tid = pid, .name = name });
    if (is_setuid)
        script_exit(pid);
    script_record((struct record){ RECORD_MAPPING, .pid = pid, .tid = pid,
                                   .mapping = { 0x8000, 0x9000, .path = name } });
}

void script_exec(uint32_t pid, const char *name)
{
    exec_as_the_kernel_reports(pid, name, false);
}

void script_exec_setuid(uint32_t pid, const char *name)
{
    exec_as_the_kernel_reports(pid, name, true);
}

void script_exit_thread(uint32_t pid, uint32_t tid)
{
    script_record((struct record){ RECORD_EXIT, .pid = pid, .tid = tid });
}

void script_exit(uint32_t pid)
{
    script_exit_thread(pid, pid);
}

void script_spawn(uint32_t parent, uint32_t pid, const char *name)
{
    script_fork(parent, pid);
    script_exec(pid, name);
}

struct sample *script_sample_thread(uint32_t pid, uint32_t tid, bool is_kernel)
{
    struct record record = { RECORD_SAMPLE, script.now_ns += NS_PER_US, .pid = pid, .tid = tid,
                             .sample = { 0x1000, .is_kernel = is_kernel } };
    GArray *samples = script.batch.samples;

    tasks_take_sample(&script.tasks, &record,
                      &(struct sample){ .address = 0x1000, .weight = SCRIPT_PERIOD_NS, tid });
    return &g_array_index(samples, struct sample, samples->len - 1);
}

struct sample *script_sample(uint32_t pid)
{
    return script_sample_thread(pid, pid, false);
}

struct probe script_probe(uint32_t pid, struct look look)
{
    const struct task *task = tasks_find(&script.tasks, pid);
    g_autofree char *cgroups = g_strdup_printf("0::%s\n", look.cgroup ?: "/");
    struct probe probe = {
        .pid = pid,
        .began_ns = script.now_ns += NS_PER_US,
        .ended_ns = script.now_ns,
        .agent_fd = -1,
        .facts = { pid, look.parent, look.group ?: pid, 1, look.start_ticks ?: 1, look.uid,
                   look.is_private, .is_namespaced = look.is_namespaced, .shell = look.shell,
                   .slurm_job = look.slurm_job, .links_agent = look.links_agent,
                   .rank = look.rank ? g_ascii_strtoll(look.rank, NULL, 10) : RANK_NONE,
                   .attempt = look.attempt },
    };
    struct process_facts *facts = &probe.facts;

    g_strlcpy(facts->name, look.name ?: task ? task->process->row.app : "", sizeof facts->name);
    g_strlcpy(facts->account, look.account ?: "", sizeof facts->account);
    g_strlcpy(facts->alias, look.alias ?: "", sizeof facts->alias);
    job_key_from_cgroups(cgroups, UID_UNKNOWN, &facts->job);
    return probe;
}

void script_take_look(uint32_t pid, struct look look)
{
    struct task *task = tasks_find_or_add(&script.tasks, pid, script.now_ns);
    struct probe probe = script_probe(pid, look);

    task->next_look_ns = UINT64_MAX;
    tasks_take_probe(&script.tasks, &probe, NULL);
}

void script_look_fails(uint32_t pid, int failure)
{
    struct probe probe = script_probe(pid, (struct look){ 0 });

    probe.failure = failure;
    tasks_find(&script.tasks, pid)->next_look_ns = UINT64_MAX;
    tasks_take_probe(&script.tasks, &probe, NULL);
}

void script_shell(uint32_t pid, uint32_t uid, const char *cgroup)
{
    script_look(pid, uid, .name = "bash", .shell = SHELL_INTERACTIVE, .cgroup = cgroup);
}

/* Makes room for it. */
static void *slot(GArray *rows, int64_t id)
{
    assert_true(id > 0);
    if (rows->len < id)
        g_array_set_size(rows, id);
    return rows->data + (id - 1) * g_array_get_element_size(rows);
}

static void store(const struct window *window)
{
    EACH (struct job_row, row, window->jobs)
        *(struct job_row *)slot(script.jobs, row->id) = *row;
    EACH (struct process_row, row, window->processes) {
        *(struct process_row *)slot(script.processes, row->id) = *row;
        if (row->job)
            assert_int_equal(((struct job_row *)slot(script.jobs, row->job))->id, row->job);
    }
    EACH (struct usage_row, row, window->usage) {
        int64_t id = row->series.process;

        assert_int_equal(((struct process_row *)slot(script.processes, id))->id, id);
        *(int64_t *)slot(script.samples, id) += row->samples;
    }
}

void script_close_now(void)
{
    struct attribution *attribution = attribution_new();
    struct tasks *tasks = &script.tasks;

    script.batch.window->span_ns = script.now_ns - script.window_ns;
    script.batch.period_ns = SCRIPT_PERIOD_NS;
    script.batch.cpus = 1;
    agents_close_window(tasks->agents, false);
    roster_close_window(tasks->roster, &script.batch, script.now_ns + tasks->epoch_offset_ns);
    g_clear_pointer(&script.window, window_free);
    script.window = attribution_close(attribution, &script.batch);
    attribution_sum(script.window);
    attribution_free(attribution);
    batch_reset(&script.batch);
    roster_next_window(tasks->roster);
    agents_next_window(tasks->agents);
    tasks_sweep(tasks, script.window_ns);
    script.window_ns = script.now_ns;
    store(script.window);
}

void script_close(void)
{
    script.now_ns += NS_PER_S;
    script_close_now();
}

const struct process_row *script_row(uint32_t pid)
{
    const struct process_row *latest = NULL;

    EACH (struct process_row, row, script.processes) {
        if (row->id && row->pid == pid && (!latest || row->start_ns >= latest->start_ns))
            latest = row;
    }
    if (!latest)
        g_error("pid %u has no row", pid);
    return latest;
}

const struct job_row *script_job(uint32_t pid)
{
    EACH (struct process_row, row, script.processes) {
        if (row->id && row->pid == pid)
            return script_row(pid)->job ? slot(script.jobs, script_row(pid)->job) : NULL;
    }
    return NULL;
}

const char *script_job_name(uint32_t pid)
{
    const struct job_row *job = script_job(pid);

    return job ? job->name : "";
}

int64_t script_samples(const struct process_row *row)
{
    return *(int64_t *)slot(script.samples, row->id);
}
