#include "collect/watch.h"

#include "collect/clocks.h"
#include "model/each.h"

/* Most processes that are younger are gone before a look at them would end. */
#define WORTH_A_LOOK_NS (3 * NS_PER_MS)
#define RUNNING_FOR_NS (300 * NS_PER_MS)
#define UPKEEP_SAMPLES_MAX 10
#define LOOK_GAP_NS (4 * NS_PER_S)
#define FIRST_DEEP_GAP_NS (100 * NS_PER_MS)
#define LAST_DEEP_GAP_NS (64 * NS_PER_S)
/* An agent that cannot reach the socket, as in a container, is only found by a deep look. */
#define AGENT_DEEP_GAP_NS (8 * NS_PER_S)

static unsigned plan_deep_look(struct task *task, uint64_t now_ns)
{
    const struct process *process = task->process;
    bool awaits_agent = !process->agent && process->facts && process->facts->links_agent;
    /* One that is linked statically does not show, but only a container keeps it from the socket.
     */
    unsigned growth = awaits_agent ? 2 : process->facts && process->facts->is_namespaced ? 4 : 16;

    task->deep_gap_ns = CLAMP(task->deep_gap_ns * growth, FIRST_DEEP_GAP_NS,
                              awaits_agent ? AGENT_DEEP_GAP_NS : LAST_DEEP_GAP_NS);
    task->next_deep_ns = now_ns + task->deep_gap_ns;
    return PROBE_DEEP | (process->agent ? 0 : PROBE_AGENT) |
           (task->knows_mappings ? 0 : PROBE_MAPPINGS);
}

/* Probing our own helpers would keep them running, and so due for more. */
static bool never_changes(const struct tasks *tasks, const struct process_facts *facts)
{
    return facts &&
           (facts->is_kernel || (tasks->daemon_pid && (facts->pid == tasks->daemon_pid ||
                                                       facts->parent_pid == tasks->daemon_pid)));
}

bool watch_saw_only_upkeep(const struct tasks *tasks, uint64_t since_ns)
{
    if (tasks->batch->samples->len > UPKEEP_SAMPLES_MAX)
        return false;
    EACH_POINTER (struct task, task, tasks->watched) {
        if (task->sampled_ns >= since_ns && !never_changes(tasks, task->process->facts))
            return false;
    }
    return true;
}

uint64_t watch_pause_ns(const struct tasks *tasks, uint64_t now_ns)
{
    uint64_t pause_ns = UINT64_MAX;

    EACH_POINTER (struct task, task, tasks->watched) {
        uint64_t age_ns = now_ns - MIN(task->image_ns, now_ns);

        if (task->is_probing || task->wants_threads)
            return 0;
        if (task->process->row.end_ns || age_ns >= TASK_YOUNG_NS ||
            never_changes(tasks, task->process->facts))
            continue;
        /* Its clock goes when it exits, and what it used since the last reading is a guess. */
        if (now_ns >= task->sampled_ns + RUNNING_FOR_NS)
            pause_ns = MIN(pause_ns, age_ns / 2);
        else
            pause_ns = MIN(pause_ns, age_ns < NS_PER_S ? 0 : age_ns / 8);
    }
    return pause_ns;
}

void watch_probe(struct tasks *tasks, struct errands *errands, uint64_t now_ns)
{
    EACH_POINTER (struct task, task, tasks->watched) {
        const struct process *process = task->process;
        /* One that sleeps changes nothing. */
        bool has_run = !task->next_deep_ns || task->sampled_ns + LOOK_GAP_NS >= task->next_look_ns;
        bool is_deep = has_run && now_ns >= task->next_deep_ns;

        if (task->is_probing || process->row.end_ns || now_ns < task->image_ns + WORTH_A_LOOK_NS ||
            !(is_deep || now_ns >= task->next_look_ns || task->wants_threads))
            continue;
        if (task->next_look_ns && never_changes(tasks, process->facts))
            continue;
        unsigned parts = is_deep ? plan_deep_look(task, now_ns) : 0;

        errands_add(errands,
                    probe_new(process->row.pid, parts | (process->agent ? PROBE_THREADS : 0)));
        task->is_probing = true;
        task->wants_threads = false;
        task->next_look_ns = now_ns + LOOK_GAP_NS;
    }
}

void watch_everything_again(struct tasks *tasks)
{
    GHashTableIter all;
    struct task *task;

    g_hash_table_iter_init(&all, tasks->by_pid);
    while (g_hash_table_iter_next(&all, NULL, (void **)&task)) {
        task->knows_mappings = task->knows_threads = false;
        task->next_look_ns = task->next_deep_ns = 0;
        tasks_watch(tasks, task);
    }
}

int64_t watch_tick_ns(void)
{
    g_autofree char *tickless = NULL;

    /* On such a CPU, a running thread's clock moves only once a second. */
    if (g_file_get_contents("/sys/devices/system/cpu/nohz_full", &tickless, NULL, NULL) &&
        g_ascii_isdigit(*tickless))
        return 0;
    return clock_tick_ns();
}

void watch_take_cpu_ns(struct tasks *tasks, struct task *task, int64_t cpu_ns)
{
    if (task->knows_cpu && cpu_ns != task->expected_cpu_ns) {
        task->process->subject.correction_ns += cpu_ns - task->expected_cpu_ns;
        tasks->accounted_cpu_ns += cpu_ns - task->expected_cpu_ns;
        roster_touch(tasks->roster, task->process);
    }
    task->knows_cpu = true;
    task->expected_cpu_ns = cpu_ns;
}

/* A running thread's clock stands at the last tick, which is this long before now_ns. */
static int64_t clock_lag_ns(int64_t tick_ns, uint64_t now_ns)
{
    int64_t coarse_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    int64_t since_tick_ns = (clock_read_ns(CLOCK_MONOTONIC) - coarse_ns) % tick_ns;

    return since_tick_ns - (int64_t)(clock_raw_ns() - now_ns);
}

void watch_cpu_clocks(struct tasks *tasks, int64_t tick_ns, uint64_t now_ns, uint64_t since_ns)
{
    EACH_POINTER (struct task, task, tasks->watched) {
        bool has_ended = task->process->row.end_ns;
        bool is_young = task->knows_cpu && now_ns < task->image_ns + TASK_YOUNG_NS;
        /* As many threads are running as were sampled in the last period. */
        unsigned running = has_ended ? 0 : task->recent_samples;

        task->recent_samples = 0;
        if (!tick_ns || now_ns < task->image_ns + WORTH_A_LOOK_NS ||
            (has_ended ? task->exit_ns < tasks->recent_ns
                       : !is_young && task->sampled_ns < since_ns))
            continue;
        int64_t cpu_ns = clock_process_cpu_ns(task->process->row.pid);

        if (cpu_ns >= 0)
            watch_take_cpu_ns(tasks, task,
                              cpu_ns + (running ? running * clock_lag_ns(tick_ns, now_ns) : 0));
    }
}
