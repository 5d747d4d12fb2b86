#include "collect/sampler.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "collect/clocks.h"
#include "collect/doorbell.h"
#include "collect/event_names.h"
#include "collect/hotplug.h"
#include "collect/refusal.h"
#include "model/each.h"
#include "model/error.h"

#define CPUS_MAX 8192

struct reading {
    uint64_t count, enabled_ns, running_ns;
};

struct counter {
    int fd; /* or -1 */
    uint64_t id, throttled_since_ns;
    struct period period;
    /* The period before the last change, until the first sample after that. */
    uint64_t earlier_period, changed_ns;
    struct reading last;
    double scale;
};

struct cpu {
    int number;
    struct ring ring; /* without a page while the CPU is offline */
    bool has_samples; /* in this window */
    uint64_t tree_ns; /* for which the process tree ran on it, in this window */
    struct counter counters[EVENTS_MAX + 1];
};

struct sampler {
    struct opener *opener;
    int epoll_fd;
    int32_t pid;
    GArray *events;
    struct cpu *cpus; /* by number */
    int cpu_count;
    GPtrArray *rings; /* of the CPUs that are open */
    size_t ring_bytes;
    uint64_t lost, throttled;
    int hotplug_fd;            /* or -1 */
    struct doorbell *doorbell; /* or NULL */
    const struct sampler_sink *sink;
};

static struct sampled_event *event_at(const struct sampler *sampler, unsigned index)
{
    return &g_array_index(sampler->events, struct sampled_event, index);
}

static void cpu_close(struct sampler *sampler, struct cpu *cpu)
{
    if (cpu->ring.page) {
        g_ptr_array_remove_fast(sampler->rings, &cpu->ring);
        munmap(cpu->ring.page, sampler->ring_bytes + getpagesize());
        cpu->ring.page = NULL;
    }
    for (unsigned i = 0; i < sampler->events->len; i++) {
        if (cpu->counters[i].fd >= 0)
            close(cpu->counters[i].fd);
        cpu->counters[i].fd = -1;
    }
}

/* Returns 0 or an errno, and why in *refusal. */
static int counter_open(struct sampler *sampler, struct cpu *cpu, unsigned index, char **refusal)
{
    const struct sampled_event *event = event_at(sampler, index);
    struct opener_event request = { event->spec, cpu->number, sampler->pid, event->period.events };

    if (index == EVENT_CPU_CLOCK) {
        request.wakeup_bytes = sampler->ring_bytes / 2;
        request.stack_bytes = ring_stack_bytes(sampler->ring_bytes);
    }
    int fd = opener_open_event(sampler->opener, &request);

    cpu->counters[index] =
        (struct counter){ .fd = MAX(fd, -1), .period = event->period, .scale = 1 };
    if (fd < 0) {
        if (refusal)
            *refusal = refusal_explain(&request, -fd);
        return -fd;
    }
    ioctl(fd, PERF_EVENT_IOC_ID, &cpu->counters[index].id);
    return 0;
}

enum opened {
    OPENED,
    OFFLINE,
    NO_RING,
    REFUSED
};

static enum opened cpu_open(struct sampler *sampler, struct cpu *cpu, char **refusal)
{
    int failure = counter_open(sampler, cpu, EVENT_CPU_CLOCK, refusal);
    int clock_fd = cpu->counters[EVENT_CPU_CLOCK].fd;
    void *page;

    if (failure)
        return failure == ENODEV ? OFFLINE : REFUSED;
    page = mmap(NULL, sampler->ring_bytes + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED,
                clock_fd, 0);
    if (page == MAP_FAILED) {
        if (refusal)
            *refusal = refusal_explain_ring(errno);
        cpu_close(sampler, cpu);
        return NO_RING;
    }
    cpu->ring = (struct ring){ page, cpu };
    g_ptr_array_add(sampler->rings, &cpu->ring);
    epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, clock_fd,
              &(struct epoll_event){ EPOLLIN | EPOLLET, { .u32 = SAMPLER_WAKES_FULL } });
    for (unsigned i = 0; i < sampler->events->len; i++) {
        /* A counter that only some CPUs have shows in its coverage. */
        if (i != EVENT_CPU_CLOCK && counter_open(sampler, cpu, i, NULL))
            continue;
        if (i != EVENT_CPU_CLOCK)
            ioctl(cpu->counters[i].fd, PERF_EVENT_IOC_SET_OUTPUT, clock_fd);
        if (sampler->pid < 0)
            ioctl(cpu->counters[i].fd, PERF_EVENT_IOC_ENABLE, 0);
    }
    return OPENED;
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

static enum opened open_cpus(struct sampler *sampler, const cpu_set_t *usable, char **refusal)
{
    for (int i = 0; i < sampler->cpu_count; i++) {
        if (!CPU_ISSET_S(i, CPU_ALLOC_SIZE(CPUS_MAX), usable))
            continue;
        g_clear_pointer(refusal, g_free);
        enum opened opened = cpu_open(sampler, &sampler->cpus[i], refusal);

        if (opened > OFFLINE) {
            while (i-- > 0)
                cpu_close(sampler, &sampler->cpus[i]);
            return opened;
        }
    }
    return OPENED;
}

struct sampler *sampler_new(struct opener *opener, struct event_wish wish, int epoll_fd,
                            GArray *sources, GError **error)
{
    g_autofree struct sampler *sampler = g_new0(struct sampler, 1);
    g_autofree cpu_set_t *usable = usable_cpus(wish.pid);
    g_autofree char *refusal = NULL;
    enum opened opened;

    wish.cpu = sched_getcpu();
    wish.cpus = MIN(CPU_COUNT_S(CPU_ALLOC_SIZE(CPUS_MAX), usable), get_nprocs());
    *sampler =
        (struct sampler){ opener, epoll_fd, wish.pid,
                          .ring_bytes = ring_choose_bytes(wish.rate_hz, wish.cpus, wish.pid < 0) };
    sampler->events = event_set_choose(opener, &wish, sources, error);
    if (!sampler->events)
        return NULL;
    for (int i = 0; i < CPUS_MAX; i++) {
        if (CPU_ISSET_S(i, CPU_ALLOC_SIZE(CPUS_MAX), usable))
            sampler->cpu_count = i + 1;
    }
    sampler->cpus = g_new0(struct cpu, sampler->cpu_count);
    sampler->rings = g_ptr_array_new();
    sampler->hotplug_fd = wish.pid < 0 ? hotplug_listen() : -1;
    for (int i = 0; i < sampler->cpu_count; i++) {
        sampler->cpus[i].number = i;
        for (unsigned j = 0; j < sampler->events->len; j++)
            sampler->cpus[i].counters[j].fd = -1;
    }
    while ((opened = open_cpus(sampler, usable, &refusal)) == NO_RING &&
           sampler->ring_bytes > (size_t)getpagesize())
        sampler->ring_bytes /= 2;
    if (opened != OPENED) {
        error_set(error, ERROR_DENIED, "cannot sample: %s", refusal);
        return NULL;
    }
    if (wish.pid < 0)
        sampler->doorbell =
            doorbell_new(opener, sampler->cpu_count, epoll_fd, SAMPLER_WAKES_DOORBELL);
    return g_steal_pointer(&sampler);
}

bool sampler_arm_doorbell(struct sampler *sampler)
{
    return sampler->doorbell && doorbell_arm(sampler->doorbell);
}

const GArray *sampler_events(const struct sampler *sampler)
{
    return sampler->events;
}

static void take_sample(struct sampler *sampler, struct cpu *cpu, unsigned index,
                        const struct record *record)
{
    struct counter *counter = &cpu->counters[index];
    struct sample sample = {
        .address = record->sample.address,
        .weight = record->sample.period ? record->sample.period : counter->period.events,
        .tid = record->tid,
        .cpu = cpu->number,
        .event = index,
    };

    if (!record->sample.period && counter->earlier_period) {
        /* A change of period makes a software event overflow at once, on a single occurrence. */
        if (record->time_ns >= counter->changed_ns) {
            counter->earlier_period = 0;
            return;
        }
        sample.weight = counter->earlier_period;
    }
    cpu->has_samples = true;
    counter->period.samples++;
    event_at(sampler, index)->sampled += sample.weight;
    sampler->sink->sample(sampler->sink->data, record, &sample);
}

static void take_throttling(struct sampler *sampler, struct counter *counter, unsigned index,
                            const struct record *record)
{
    if (record->kind == RECORD_THROTTLE) {
        counter->throttled_since_ns = record->time_ns;
        sampler->throttled++;
    } else if (index == EVENT_CPU_CLOCK && counter->throttled_since_ns) {
        /* It ends at the next tick at which something runs, so a longer gap was idle. */
        uint64_t gap_ns = MIN(record->time_ns - counter->throttled_since_ns, clock_tick_ns());

        sampler->throttled += gap_ns / counter->period.events;
        counter->throttled_since_ns = 0;
    }
}

static void take_record(void *owner, const struct record *record, void *data)
{
    struct sampler *sampler = data;
    struct cpu *cpu = owner;

    if (record->kind == RECORD_LOST)
        sampler->lost += record->lost;
    if (record->kind != RECORD_SAMPLE && record->kind < RECORD_THROTTLE) {
        sampler->sink->record(sampler->sink->data, record);
        return;
    }
    for (unsigned i = 0; i < sampler->events->len; i++) {
        if (cpu->counters[i].id != record->event_id)
            continue;
        if (record->kind == RECORD_SAMPLE)
            take_sample(sampler, cpu, i, record);
        else
            take_throttling(sampler, &cpu->counters[i], i, record);
        return;
    }
}

static void adjust_period(struct counter *counter, uint64_t now_ns)
{
    uint64_t before = counter->period.events, after = period_decide(&counter->period, now_ns);

    if (after == before)
        return;
    counter->earlier_period = before;
    counter->changed_ns = clock_raw_ns();
    ioctl(counter->fd, PERF_EVENT_IOC_PERIOD, &after);
}

void sampler_drain(struct sampler *sampler, uint64_t until_ns, const struct sampler_sink *sink)
{
    sampler->sink = sink;
    ring_merge((struct ring **)sampler->rings->pdata, sampler->rings->len, until_ns, take_record,
               sampler);
    /* A new period would not reach the children that have inherited an event. */
    if (sampler->pid >= 0)
        return;
    EACH_POINTER (struct ring, ring, sampler->rings) {
        for (unsigned i = EVENT_CPU_CLOCK + 1; i < sampler->events->len; i++)
            adjust_period(&((struct cpu *)ring->owner)->counters[i], until_ns);
    }
}

/* Gives what has changed since the last call. */
static struct reading counter_read(struct counter *counter)
{
    struct reading before = counter->last, now;

    if (read(counter->fd, &now, sizeof now) == sizeof now)
        counter->last = now;
    return (struct reading){ counter->last.count - before.count,
                             counter->last.enabled_ns - before.enabled_ns,
                             counter->last.running_ns - before.running_ns };
}

/* Returns the part of the window in which the event was counting, over the CPUs that were busy. */
static double read_event(struct sampler *sampler, unsigned index)
{
    struct sampled_event *event = event_at(sampler, index);
    double running = 0;
    unsigned busy_cpus = 0;

    event->longest_period = 0;
    EACH_POINTER (struct ring, ring, sampler->rings) {
        struct cpu *cpu = ring->owner;
        struct counter *counter = &cpu->counters[index];

        event->longest_period = MAX(event->longest_period, counter->period.events);
        /* Reading an idle CPU's counter would wake it. */
        if (!cpu->has_samples && sampler->pid < 0)
            continue;
        struct reading step = counter_read(counter);
        /* For a process tree, time on other CPUs is "enabled" too; the clock's running is not. */
        uint64_t possible_ns = sampler->pid < 0 ? step.enabled_ns : cpu->tree_ns;

        if (index == EVENT_CPU_CLOCK) {
            cpu->tree_ns = step.running_ns;
            continue;
        }
        bool takes_turns = event->spec.type != PERF_TYPE_SOFTWARE &&
                           step.running_ns < possible_ns - possible_ns / 100;

        counter->scale = takes_turns && step.running_ns ? (double)possible_ns / step.running_ns : 1;
        event->counted += step.count;
        if (cpu->has_samples) {
            busy_cpus++;
            running += counter->fd < 0 ? 0
                       : takes_turns   ? (double)step.running_ns / possible_ns
                                       : 1;
        }
    }
    return busy_cpus ? running / busy_cpus : 1;
}

static void follow_hotplug(struct sampler *sampler)
{
    for (int changed; (changed = hotplug_next_cpu(sampler->hotplug_fd)) != HOTPLUG_NO_CPU;) {
        for (int i = 0; i < sampler->cpu_count; i++) {
            if (changed != i && changed != HOTPLUG_ANY_CPU)
                continue;
            cpu_close(sampler, &sampler->cpus[i]);
            cpu_open(sampler, &sampler->cpus[i], NULL);
            doorbell_open_cpu(sampler->doorbell, i);
        }
    }
}

void sampler_close_window(struct sampler *sampler, struct batch *batch)
{
    struct window *window = batch->window;

    for (unsigned i = 0; i < sampler->events->len; i++) {
        double running = i != EVENT_CPU_CLOCK || sampler->pid >= 0 ? read_event(sampler, i) : 1;
        struct event_row row = { event_at(sampler, i)->spec.name, window->span_ns,
                                 window->span_ns * running };

        g_array_append_val(window->events, row);
    }
    EACH (struct sample, sample, batch->samples)
        sample->weight *= sampler->cpus[sample->cpu].counters[sample->event].scale;
    window_add_loss(window, 0, LOSS_SAMPLES, sampler->lost);
    window_add_loss(window, 0, LOSS_THROTTLED, sampler->throttled);
    sampler->lost = sampler->throttled = 0;
    batch->cpus = sampler->pid < 0 ? (int)sampler->rings->len : get_nprocs();
    batch->period_ns = event_at(sampler, EVENT_CPU_CLOCK)->period.events;
    batch->samples_kernel = !event_at(sampler, EVENT_CPU_CLOCK)->spec.exclude_kernel;
    if (sampler->hotplug_fd >= 0)
        follow_hotplug(sampler);
    for (int i = 0; i < sampler->cpu_count; i++)
        sampler->cpus[i].has_samples = false;
}
