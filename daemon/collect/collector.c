#include "collect/collector.h"

#include <sys/epoll.h>

#include "collect/arrivals.h"
#include "collect/census.h"
#include "collect/clocks.h"
#include "collect/gpu_owners.h"
#include "collect/sampler.h"
#include "collect/uncore.h"
#include "collect/watch.h"
#include "model/each.h"

/* How long to sleep between passes over the rings. A process must be probed while it lives, and
 * an agent's ring be searched before it is overwritten. */
#define PAUSE_DEAF_NS (100 * NS_PER_MS) /* when a new process would not wake us */
#define PAUSE_BUSY_NS (20 * NS_PER_MS)
#define PAUSE_LEAST_NS (2 * NS_PER_MS)
#define BUSY_FOR_NS (50 * NS_PER_MS)
/* A record gets its time just before it is written, so the newest may not be there yet. */
#define SETTLE_NS (100 * NS_PER_US)

enum waker {
    WAKER_RING = SAMPLER_WAKES_FULL,
    WAKER_DOORBELL = SAMPLER_WAKES_DOORBELL,
    WAKER_CUSTODY,
    WAKER_AGENT,
    WAKER_CALLER
};

struct collector {
    struct collector_setup setup;
    int epoll_fd;
    int64_t tick_ns;
    GArray *sources;
    struct sampler *sampler;
    struct custody *custody; /* NULL for a tree */
    struct meters *meters;
    struct uncore *uncore;
    struct arrivals *arrivals;
    struct tasks tasks;
    struct batch batch;
    uint64_t drained_ns, window_ns, reach_ns;
    int64_t time_s;
    bool agents_wake, is_hurried;
};

static bool is_tree(const struct collector *collector)
{
    return collector->setup.tree_pid >= 0;
}

static void take_sample(void *data, const struct record *record, struct sample *sample)
{
    struct collector *collector = data;

    arrivals_give(collector->arrivals, &collector->tasks, record->time_ns);
    tasks_take_sample(&collector->tasks, record, sample);
}

static void take_record(void *data, const struct record *record)
{
    struct collector *collector = data;
    struct tasks *tasks = &collector->tasks;

    arrivals_give(collector->arrivals, &collector->tasks, record->time_ns);
    tasks_take_record(tasks, record);
    /* The command itself is never too brief to list. */
    if (record->kind == RECORD_EXEC && (int32_t)record->pid == collector->setup.tree_pid)
        roster_list(tasks->roster, tasks_find(tasks, record->pid)->process);
}

static void read_time(struct collector *collector)
{
    collector->tasks.epoch_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_raw_ns();
}

static int64_t drained_epoch_ns(const struct collector *collector)
{
    return collector->drained_ns + collector->tasks.epoch_offset_ns;
}

static void drain(struct collector *collector, uint64_t until_ns)
{
    const struct sampled_event *clock = (void *)sampler_events(collector->sampler)->data;

    read_time(collector);
    arrivals_gather(collector->arrivals, collector->drained_ns, until_ns);
    collector->tasks.recent_ns = until_ns - clock->period.events;
    sampler_drain(collector->sampler, until_ns,
                  &(struct sampler_sink){ take_sample, take_record, collector });
    arrivals_give(collector->arrivals, &collector->tasks, until_ns);
    collector->drained_ns = until_ns;
}

static void describe_metering(const struct collector *collector, struct metering *metering)
{
    metering->start_ns = collector->window_ns;
    metering->read_until_ns = UINT64_MAX;
    EACH_POINTER (const struct domain, domain, meters_domains(collector->meters)) {
        metering->has_meters = true;
        if (domain->gpu == GPU_NONE)
            metering->read_until_ns =
                MIN(metering->read_until_ns, meters_read_until_ns(collector->meters, domain));
    }
}

static void fill_batch(struct collector *collector, bool is_last)
{
    struct tasks *tasks = &collector->tasks;
    struct batch *batch = &collector->batch;

    batch->window->time_s = collector->time_s;
    batch->window->span_ns = collector->drained_ns - collector->window_ns;
    batch->window->is_upkeep = watch_saw_only_upkeep(tasks, collector->window_ns);
    agents_close_window(tasks->agents, is_last);
    sampler_close_window(collector->sampler, batch);
    if (collector->uncore)
        uncore_close_window(collector->uncore, batch->window, is_last);
    if (collector->custody)
        custody_close_window(collector->custody, batch->window);
    if (is_last)
        meters_finish(collector->meters, collector->drained_ns);
    meters_take(collector->meters, batch->meter_steps);
    describe_metering(collector, &batch->window->metering);
    meters_report(collector->meters, batch->window);
    gpu_owners_close_window(meters_gpus(collector->meters), tasks, collector->sources);
}

static void hand_over_batch(struct collector *collector)
{
    struct tasks *tasks = &collector->tasks;

    roster_close_window(tasks->roster, &collector->batch, drained_epoch_ns(collector));
    collector->setup.closed(collector->setup.data, &collector->batch);
    batch_reset(&collector->batch);
    roster_next_window(tasks->roster);
    agents_next_window(tasks->agents);
    tasks_sweep(tasks, collector->window_ns);
    if (tasks->has_lost)
        watch_everything_again(tasks);
    tasks->has_lost = false;
    collector->window_ns = collector->drained_ns;
    collector->time_s = drained_epoch_ns(collector) / NS_PER_S;
    collector->reach_ns *= collector->reach_ns < NS_PER_S ? 2 : 1;
}

static void pass(struct collector *collector)
{
    drain(collector, MAX(clock_raw_ns() - SETTLE_NS, collector->drained_ns));
    bool closes = drained_epoch_ns(collector) / NS_PER_S != collector->time_s;
    uint64_t reach_ns = agents_take_reach_ns(collector->tasks.agents);

    collector->reach_ns = MIN(collector->reach_ns, reach_ns);
    watch_cpu_clocks(&collector->tasks, collector->tick_ns, collector->drained_ns,
                     closes ? collector->window_ns : UINT64_MAX);
    watch_probe(&collector->tasks, arrivals_probers(collector->arrivals), collector->drained_ns);
    if (closes) {
        fill_batch(collector, false);
        hand_over_batch(collector);
    }
    collector->is_hurried = collector->setup.passed(collector->setup.data);
    if (collector->custody)
        collector->is_hurried |=
            custody_follow(collector->custody, &collector->tasks, collector->drained_ns);
}

static void watch_fd(struct collector *collector, int operation, int fd, enum waker waker)
{
    struct epoll_event event = { EPOLLIN | (waker == WAKER_AGENT ? EPOLLONESHOT : 0),
                                 { .u32 = waker } };

    epoll_ctl(collector->epoll_fd, operation, fd, &event);
}

static uint64_t choose_pause_ns(struct collector *collector)
{
    const struct tasks *tasks = &collector->tasks;

    if (agents_count(tasks->agents) || arrivals_are_waiting(collector->arrivals) ||
        collector->is_hurried || collector->drained_ns < tasks->busy_ns + BUSY_FOR_NS)
        return CLAMP(collector->reach_ns / 4, PAUSE_LEAST_NS, PAUSE_BUSY_NS);
    uint64_t pause_ns = watch_pause_ns(tasks, collector->drained_ns);

    if (pause_ns <= PAUSE_BUSY_NS)
        return PAUSE_BUSY_NS;
    if (!collector->agents_wake)
        watch_fd(collector, EPOLL_CTL_MOD, collector->setup.agent_fd, WAKER_AGENT);
    collector->agents_wake = true;
    return MIN(pause_ns, sampler_arm_doorbell(collector->sampler) ? NS_PER_S : PAUSE_DEAF_NS);
}

static int choose_pause_ms(struct collector *collector)
{
    int64_t pause_ns = choose_pause_ns(collector);
    int64_t to_edge_ns =
        (collector->time_s + 1) * NS_PER_S + 2 * SETTLE_NS - clock_read_ns(CLOCK_REALTIME);

    /* Rather than one more pass just before the edge. */
    if (to_edge_ns < pause_ns + pause_ns / 4)
        pause_ns = MAX(to_edge_ns, 0);
    return (pause_ns + NS_PER_MS - 1) / NS_PER_MS;
}

void collector_run(struct collector *collector)
{
    for (;;) {
        struct epoll_event events[64];
        int count = epoll_wait(collector->epoll_fd, events, G_N_ELEMENTS(events),
                               choose_pause_ms(collector));

        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == WAKER_CALLER)
                return;
            collector->agents_wake &= events[i].data.u32 != WAKER_AGENT;
            /* Timed passes follow: this one may come too early for the record that rang, or be
             * unable to accept the connection. */
            if (events[i].data.u32 != WAKER_RING && events[i].data.u32 != WAKER_CUSTODY)
                collector->tasks.busy_ns = clock_raw_ns();
        }
        pass(collector);
    }
}

/* Inherited events miss the end of each thread, and so most of a short one. What the kernel
 * counted beyond the samples goes to the command or, if that had children, to a process of the job
 * that has neither pid nor name. */
static void add_tree_remainders(struct collector *collector, struct process *root,
                                int64_t tree_cpu_ns)
{
    const GArray *events = sampler_events(collector->sampler);
    int64_t missed_ns = tree_cpu_ns - collector->tasks.accounted_cpu_ns;
    struct process *rest = process_new(0, root, root->row.start_ns);
    struct process *taker = collector->tasks.has_forked ? rest : root;

    *rest->row.app = '\0';
    rest->row.end_ns = root->row.end_ns;
    for (guint i = 0; i < events->len; i++) {
        const struct sampled_event *event = &g_array_index(events, struct sampled_event, i);
        struct remainder remainder = { &taker->subject, i,
                                       i == EVENT_CPU_CLOCK
                                           ? missed_ns
                                           : (int64_t)(event->counted - event->sampled) };

        if (remainder.amount <= 0)
            continue;
        roster_list(collector->tasks.roster, taker);
        roster_touch(collector->tasks.roster, taker);
        g_array_append_val(collector->batch.remainders, remainder);
    }
    process_unref(rest);
}

void collector_finish(struct collector *collector, int64_t root_cpu_ns, int64_t tree_cpu_ns)
{
    struct tasks *tasks = &collector->tasks;
    struct task *root = NULL;

    drain(collector, clock_raw_ns());
    watch_cpu_clocks(tasks, collector->tick_ns, collector->drained_ns, collector->window_ns);
    if (tree_cpu_ns >= 0) {
        GHashTableIter all;
        struct task *task;

        root = tasks_find_or_add(tasks, collector->setup.tree_pid, collector->drained_ns);
        watch_take_cpu_ns(tasks, root, root_cpu_ns);
        /* The profile ends with the command, whatever that has left running. */
        g_hash_table_iter_init(&all, tasks->by_pid);
        while (g_hash_table_iter_next(&all, NULL, (void **)&task))
            tasks_end(tasks, task, collector->drained_ns);
    }
    fill_batch(collector, true);
    if (root)
        add_tree_remainders(collector, root->process, tree_cpu_ns);
    hand_over_batch(collector);
}

struct collector *collector_new(const struct collector_setup *setup, GError **error)
{
    struct collector *collector = g_new0(struct collector, 1);
    struct tasks *tasks = &collector->tasks;
    const struct resumption *resumption = setup->resumption;
    struct roster *roster =
        roster_new(jobs_new(setup->node, setup->tree_pid >= 0, resumption->last_job),
                   resumption->last_process);
    GArray *sources = collector->sources = g_array_new(FALSE, FALSE, sizeof(struct source_row));

    collector->setup = *setup;
    collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    collector->tick_ns = watch_tick_ns();
    collector->arrivals = arrivals_new(setup->opener, setup->agent_fd, is_tree(collector));
    collector->reach_ns = NS_PER_S;
    batch_init(&collector->batch);
    tasks_init(tasks, roster, agents_new(roster, &collector->batch, resumption->cursors),
               &collector->batch);
    tasks->code = setup->code;
    read_time(collector);
    if (is_tree(collector))
        census_take_child(tasks, setup->opener, setup->tree_pid);
    else
        census_take(tasks, setup->opener, resumption, setup->daemon_pid);

    collector->sampler = sampler_new(
        setup->opener, (struct event_wish){ setup->rate_hz, setup->counters, setup->tree_pid },
        setup->sys_root, collector->epoll_fd, sources, error);
    if (!collector->sampler)
        return NULL;
    if (setup->uncore && setup->uncore->len) {
        collector->uncore = uncore_new(setup->opener, setup->uncore, setup->is_paused, error);
        if (!collector->uncore)
            return NULL;
    }
    if (!is_tree(collector))
        collector->custody =
            custody_new(collector->sampler, setup->opener, sources, setup->yield_rule,
                        setup->is_paused, collector->epoll_fd, WAKER_CUSTODY);
    collector->meters = meters_new(setup->opener, setup->sys_root, setup->lender, sources);
    collector->window_ns = collector->drained_ns = clock_raw_ns();
    collector->time_s = drained_epoch_ns(collector) / NS_PER_S;
    if (is_tree(collector))
        tasks->busy_ns = collector->drained_ns;
    else
        census_add_latecomers(tasks, setup->opener);
    g_array_append_val(sources,
                       ((struct source_row){ "agents", "programs linked with -lphasor", true }));
    g_array_append_vals(collector->batch.window->sources, sources->data, sources->len);
    watch_fd(collector, EPOLL_CTL_ADD, setup->wake_fd, WAKER_CALLER);
    watch_fd(collector, EPOLL_CTL_ADD, setup->agent_fd, WAKER_AGENT);
    collector->agents_wake = true;
    /* So that agents from before a restart are read again at once. */
    if (!is_tree(collector))
        watch_probe(tasks, arrivals_probers(collector->arrivals), collector->drained_ns);
    return collector;
}

const GArray *collector_events(const struct collector *collector)
{
    return sampler_events(collector->sampler);
}

struct uncore *collector_uncore(const struct collector *collector)
{
    return collector->uncore;
}

struct meters *collector_meters(const struct collector *collector)
{
    return collector->meters;
}

struct custody *collector_custody(const struct collector *collector)
{
    return collector->custody;
}

const GArray *collector_sources(const struct collector *collector)
{
    return collector->sources;
}

unsigned collector_agents(const struct collector *collector)
{
    return agents_count(collector->tasks.agents);
}
