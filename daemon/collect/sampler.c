#include "collect/sampler.h"

#include <math.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "collect/clocks.h"
#include "collect/cpu_list.h"
#include "collect/cpu_rig.h"
#include "collect/doorbell.h"
#include "collect/hotplug.h"
#include "model/each.h"
#include "model/error.h"

/* The rings fill while counters are opened, so a large node gets them over several passes. */
#define OPENING_NS (5 * NS_PER_MS)
#define RETRY_GAP_S 10

struct sampler {
    struct rig_plan plan;
    const char *sys_root;
    int epoll_fd;
    struct cpu_rig *rigs; /* by number */
    int cpu_count;
    GPtrArray *rings; /* of the CPUs that are open */
    uint64_t lost, throttled;
    uint64_t tallied_ns;
    int hotplug_fd;            /* or -1 */
    struct doorbell *doorbell; /* or NULL */
    const struct sampler_sink *sink;
};

static bool is_tree(const struct sampler *sampler)
{
    return sampler->plan.pid >= 0;
}

static enum rig_outcome cpu_open(struct sampler *sampler, struct cpu_rig *rig, char **refusal)
{
    enum rig_outcome outcome = cpu_rig_open(rig, &sampler->plan, refusal);

    if (outcome != RIG_OPENED)
        return outcome;
    g_ptr_array_add(sampler->rings, &rig->ring);
    epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, rig->events[EVENT_CPU_CLOCK].fd,
              &(struct epoll_event){ EPOLLIN | EPOLLET, { .u32 = SAMPLER_WAKES_FULL } });
    if (is_tree(sampler))
        cpu_rig_open_hardware(rig, &sampler->plan);
    return outcome;
}

static void cpu_close(struct sampler *sampler, struct cpu_rig *rig)
{
    g_ptr_array_remove_fast(sampler->rings, &rig->ring);
    cpu_rig_close(rig, &sampler->plan);
}

/* All that the kernel may ever have or, for one process tree, those that its cpuset allows: a
 * launcher binds its ranks to CPUs outside its own affinity. */
static cpu_set_t *usable_cpus(int32_t pid)
{
    size_t size_bytes = CPU_ALLOC_SIZE(CPUS_MAX);
    g_autofree cpu_set_t *before = g_malloc0(size_bytes);
    cpu_set_t *usable = g_malloc0(size_bytes);

    for (int i = MIN(get_nprocs_conf(), CPUS_MAX); i-- > 0;)
        CPU_SET_S(i, size_bytes, usable);
    if (pid >= 0 && sched_getaffinity(0, size_bytes, before) == 0) {
        memset(usable, 0xff, size_bytes);
        sched_setaffinity(0, size_bytes, usable);
        sched_getaffinity(0, size_bytes, usable);
        sched_setaffinity(0, size_bytes, before);
    }
    return usable;
}

static enum rig_outcome open_cpus(struct sampler *sampler, const cpu_set_t *usable, char **refusal)
{
    for (int i = 0; i < sampler->cpu_count; i++) {
        if (!CPU_ISSET_S(i, CPU_ALLOC_SIZE(CPUS_MAX), usable))
            continue;
        g_clear_pointer(refusal, g_free);
        enum rig_outcome outcome = cpu_open(sampler, &sampler->rigs[i], refusal);

        if (outcome > RIG_OFFLINE) {
            while (i-- > 0)
                cpu_close(sampler, &sampler->rigs[i]);
            return outcome;
        }
    }
    return RIG_OPENED;
}

struct sampler *sampler_new(struct opener *opener, struct event_wish wish, const char *sys_root,
                            int epoll_fd, GArray *sources, GError **error)
{
    g_autofree struct sampler *sampler = g_new0(struct sampler, 1);
    g_autofree cpu_set_t *usable = usable_cpus(wish.pid);
    g_autofree char *refusal = NULL;
    struct rig_plan *plan = &sampler->plan;
    enum rig_outcome outcome;

    *sampler = (struct sampler){ { opener, cpu_kinds_read(sys_root), .pid = wish.pid },
                                 sys_root,
                                 epoll_fd };
    for (int i = 0; i < CPUS_MAX; i++) {
        if (CPU_ISSET_S(i, CPU_ALLOC_SIZE(CPUS_MAX), usable))
            sampler->cpu_count = i + 1;
    }
    wish.cpu = sched_getcpu();
    wish.cpus = MIN(CPU_COUNT_S(CPU_ALLOC_SIZE(CPUS_MAX), usable), get_nprocs());
    wish.kinds = plan->kinds;
    plan->ring_bytes = ring_choose_bytes(wish.rate_hz, wish.cpus, wish.pid < 0);
    plan->events = event_set_choose(opener, &wish, sources, error);
    if (!plan->events)
        return NULL;
    sampler->rigs = g_new(struct cpu_rig, sampler->cpu_count);
    sampler->rings = g_ptr_array_new();
    sampler->hotplug_fd = wish.pid < 0 ? hotplug_listen() : -1;
    for (int i = 0; i < sampler->cpu_count; i++)
        cpu_rig_init(&sampler->rigs[i], i);
    while ((outcome = open_cpus(sampler, usable, &refusal)) == RIG_NO_RING &&
           plan->ring_bytes > (size_t)getpagesize())
        plan->ring_bytes /= 2;
    if (outcome != RIG_OPENED) {
        error_set(error, ERROR_DENIED, "cannot sample: %s", refusal);
        return NULL;
    }
    if (wish.pid < 0)
        sampler->doorbell =
            doorbell_new(opener, sampler->cpu_count, epoll_fd, SAMPLER_WAKES_DOORBELL);
    sampler->tallied_ns = clock_raw_ns();
    return g_steal_pointer(&sampler);
}

bool sampler_hold_counters(struct sampler *sampler, bool holds)
{
    uint64_t until_ns = clock_raw_ns() + OPENING_NS;

    EACH_POINTER (struct ring, ring, sampler->rings) {
        struct cpu_rig *rig = ring->owner;

        if (rig->has_hardware == holds)
            continue;
        if (!holds)
            cpu_rig_close_hardware(rig, &sampler->plan);
        else if (clock_raw_ns() < until_ns)
            cpu_rig_open_hardware(rig, &sampler->plan);
        else
            return false;
    }
    return true;
}

bool sampler_arm_doorbell(struct sampler *sampler)
{
    return sampler->doorbell && doorbell_arm(sampler->doorbell);
}

const GArray *sampler_events(const struct sampler *sampler)
{
    return sampler->plan.events;
}

static void take_sample(struct sampler *sampler, struct cpu_rig *rig, unsigned index,
                        const struct record *record)
{
    struct sample sample = {
        .address = record->sample.address,
        .weight = cpu_event_weigh(&rig->events[index], record),
        .tid = record->tid,
        .cpu = rig->number,
        .event = index,
    };

    if (!sample.weight)
        return;
    rig->has_samples = true;
    sampler->sink->sample(sampler->sink->data, record, &sample);
}

static void take_throttling(struct sampler *sampler, struct cpu_event *event, unsigned index,
                            const struct record *record)
{
    if (record->kind == RECORD_THROTTLE) {
        event->throttled_since_ns = record->time_ns;
        sampler->throttled++;
    } else if (index == EVENT_CPU_CLOCK && event->throttled_since_ns) {
        /* It ends at the next tick at which something runs, so a longer gap was idle. */
        uint64_t gap_ns = MIN(record->time_ns - event->throttled_since_ns, clock_tick_ns());

        sampler->throttled += gap_ns / event->period.events;
        event->throttled_since_ns = 0;
    }
}

static void take_record(void *owner, const struct record *record, void *data)
{
    struct sampler *sampler = data;
    struct cpu_rig *rig = owner;

    if (record->kind == RECORD_LOST)
        sampler->lost += record->lost;
    if (record->kind != RECORD_SAMPLE && record->kind < RECORD_THROTTLE) {
        sampler->sink->record(sampler->sink->data, record);
        return;
    }
    for (unsigned i = 0; i < sampler->plan.events->len; i++) {
        if (rig->events[i].id != record->event_id)
            continue;
        if (record->kind == RECORD_SAMPLE)
            take_sample(sampler, rig, i, record);
        else
            take_throttling(sampler, &rig->events[i], i, record);
        return;
    }
}

void sampler_drain(struct sampler *sampler, uint64_t until_ns, const struct sampler_sink *sink)
{
    sampler->sink = sink;
    ring_merge((struct ring **)sampler->rings->pdata, sampler->rings->len, until_ns, take_record,
               sampler);
    /* A new period would not reach the children that have inherited an event. */
    if (is_tree(sampler))
        return;
    EACH_POINTER (struct ring, ring, sampler->rings) {
        for (unsigned i = EVENT_CPU_CLOCK + 1; i < sampler->plan.events->len; i++)
            cpu_event_adjust_period(&((struct cpu_rig *)ring->owner)->events[i], until_ns);
    }
}

static void tally_clock(struct sampler *sampler, struct batch *batch)
{
    struct sampled_event *event = rig_plan_event(&sampler->plan, EVENT_CPU_CLOCK);
    struct event_row row = { event->spec.name, batch->window->span_ns, batch->window->span_ns };

    EACH_POINTER (struct ring, ring, sampler->rings) {
        struct cpu_rig *rig = ring->owner;
        struct cpu_event *clock = &rig->events[EVENT_CPU_CLOCK];

        rig->busy_ns = is_tree(sampler) ? cpu_event_take(clock).running_ns : clock->sampled;
        clock->sampled = 0;
    }
    g_array_append_val(batch->window->events, row);
}

static void read_counter(const struct sampler *sampler, struct cpu_rig *rig, unsigned index)
{
    struct sampled_event *event = rig_plan_event(&sampler->plan, index);
    struct cpu_event *counter = &rig->events[index];
    struct event_reading step = cpu_event_take(counter);

    /* For a process tree, time on other CPUs is "enabled" too. */
    if (sampled_is_hardware(event))
        tally_read(&counter->tally, step.running_ns,
                   is_tree(sampler) ? rig->busy_ns : step.enabled_ns);
    uint64_t counted = llround(step.count * tally_scale(&counter->tally));

    event->counted += counted;
    event->sampled += llround(counter->sampled * tally_scale(&counter->tally));
    counter->sampled = 0;
    counter->tally.unshared += counter->only_counts ? counted : 0;
}

/* Returns whether it was counted without samples. */
static bool tally_counter(struct sampler *sampler, struct batch *batch, unsigned index,
                          uint64_t now_ns)
{
    struct sampled_event *event = rig_plan_event(&sampler->plan, index);
    struct tally tally = { 0 };
    bool only_counts = false;

    event->longest_period = 0;
    EACH_POINTER (struct ring, ring, sampler->rings) {
        struct cpu_rig *rig = ring->owner;
        struct cpu_event *counter = &rig->events[index];
        double open_share = cpu_event_take_open_share(counter, sampler->tallied_ns, now_ns);

        /* Reading an idle CPU's counter would wake it. */
        if (rig->has_samples || is_tree(sampler))
            read_counter(sampler, rig, index);
        /* What it counted before it was closed is nothing of what runs now. */
        if (!open_share)
            counter->tally.unshared = 0;
        tally_add(&tally, &counter->tally, rig->busy_ns, open_share);
        event->longest_period = MAX(event->longest_period, counter->period.events);
        only_counts |= counter->only_counts && open_share;
    }
    struct event_row row = tally_row(&tally, event->spec.name, batch->window->span_ns);

    g_array_append_val(batch->window->events, row);
    return only_counts;
}

static void share_out(struct sampler *sampler, struct batch *batch, unsigned index)
{
    g_autofree struct tally_cpu **cpus = g_new(struct tally_cpu *, sampler->cpu_count);

    for (int i = 0; i < sampler->cpu_count; i++)
        cpus[i] = &sampler->rigs[i].events[index].tally;
    rig_plan_event(&sampler->plan, index)->sampled +=
        tally_share_out(batch, index, cpus, sampler->cpu_count);
}

static void tally_events(struct sampler *sampler, struct batch *batch)
{
    bool only_counts[EVENTS_MAX + 1] = { 0 }, is_estimated = false;
    uint64_t now_ns = clock_raw_ns();

    tally_clock(sampler, batch);
    for (unsigned i = EVENT_CPU_CLOCK + 1; i < sampler->plan.events->len; i++)
        only_counts[i] = tally_counter(sampler, batch, i, now_ns);
    sampler->tallied_ns = now_ns;
    EACH (struct sample, sample, batch->samples) {
        const struct tally_cpu *tally = &sampler->rigs[sample->cpu].events[sample->event].tally;

        if (tally->waited)
            sample->weight = llround(sample->weight * tally_scale(tally));
    }
    for (unsigned i = 0; i < sampler->plan.events->len; i++) {
        if (only_counts[i])
            share_out(sampler, batch, i);
        is_estimated |= only_counts[i];
    }
    window_add_loss(batch->window, 0, LOSS_COUNTERS_ESTIMATED, is_estimated);
}

static void follow_hotplug(struct sampler *sampler)
{
    for (int changed; (changed = hotplug_next_cpu(sampler->hotplug_fd)) != HOTPLUG_NO_CPU;) {
        /* Intel's PMUs list only the CPUs that are online. */
        cpu_kinds_free(sampler->plan.kinds);
        sampler->plan.kinds = cpu_kinds_read(sampler->sys_root);
        for (int i = 0; i < sampler->cpu_count; i++) {
            struct cpu_rig *rig = &sampler->rigs[i];

            if (changed != i && changed != HOTPLUG_ANY_CPU)
                continue;
            cpu_close(sampler, rig);
            cpu_rig_init(rig, i);
            cpu_open(sampler, rig, NULL);
            doorbell_open_cpu(sampler->doorbell, i);
        }
    }
}

void sampler_close_window(struct sampler *sampler, struct batch *batch)
{
    const struct sampled_event *clock = rig_plan_event(&sampler->plan, EVENT_CPU_CLOCK);

    tally_events(sampler, batch);
    window_add_loss(batch->window, 0, LOSS_SAMPLES, sampler->lost);
    window_add_loss(batch->window, 0, LOSS_THROTTLED, sampler->throttled);
    sampler->lost = sampler->throttled = 0;
    batch->cpus = is_tree(sampler) ? get_nprocs() : (int)sampler->rings->len;
    batch->period_ns = clock->period.events;
    batch->samples_kernel = !clock->spec.exclude_kernel;
    if (sampler->hotplug_fd >= 0)
        follow_hotplug(sampler);
    for (struct cpu_rig *rig = sampler->rigs; rig < sampler->rigs + sampler->cpu_count; rig++) {
        rig->has_samples = false;
        /* The next sampler_hold_counters() tries them all again. */
        if (rig->was_hindered && !is_tree(sampler) && batch->window->time_s % RETRY_GAP_S == 0)
            cpu_rig_close_hardware(rig, &sampler->plan);
    }
}
