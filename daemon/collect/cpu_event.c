#include "collect/cpu_event.h"

#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "collect/clocks.h"
#include "opener/descriptor.h"

static int open_or_count(struct opener *opener, struct opener_event *request)
{
    int fd = opener_open_event(opener, request);

    /* A PMU without an overflow interrupt. */
    if (fd == -EOPNOTSUPP && request->spec.type != PERF_TYPE_SOFTWARE) {
        request->period = 0;
        fd = opener_open_event(opener, request);
    }
    return fd;
}

static int open_fitted(struct opener *opener, const struct cpu_kinds *kinds,
                       struct opener_event *request)
{
    uint64_t plain_config = request->spec.config;
    int fd = cpu_kinds_fit(kinds, request->cpu, &request->spec) ? open_or_count(opener, request)
                                                                : -ENOENT;

    /* Arm's drivers take no PMU in a generic event before Linux 6.6, but find it by the CPU. */
    if (fd == -ENOENT && request->spec.config != plain_config &&
        (request->spec.type == PERF_TYPE_HARDWARE || request->spec.type == PERF_TYPE_HW_CACHE)) {
        request->spec.config = plain_config;
        fd = open_or_count(opener, request);
    }
    return fd;
}

int cpu_event_open(struct cpu_event *event, struct opener *opener, const struct cpu_kinds *kinds,
                   struct opener_event request)
{
    int fd = open_fitted(opener, kinds, &request);

    event->fd = MAX(fd, -1);
    if (fd < 0)
        return -fd;
    ioctl(fd, PERF_EVENT_IOC_ID, &event->id);
    event->only_counts = !request.period;
    event->earlier_period = event->throttled_since_ns = 0;
    event->last = (struct event_reading){ 0 };
    event->opened_ns = clock_raw_ns();
    return 0;
}

int cpu_event_try(struct cpu_event *event, struct opener *opener, const struct cpu_kinds *kinds,
                  struct opener_event request)
{
    int failure = cpu_event_open(event, opener, kinds, request);
    int cpus = failure && cpu_kinds_are_several(kinds) ? get_nprocs_conf() : 0;

    for (request.cpu = 0; request.cpu < cpus; request.cpu++) {
        if (!cpu_event_open(event, opener, kinds, request))
            return 0;
    }
    return failure;
}

static void catch_up(struct cpu_event *event)
{
    struct event_reading now;

    if (event->fd < 0 || read(event->fd, &now, sizeof now) != sizeof now)
        return;
    event->untaken.count += now.count - event->last.count;
    event->untaken.enabled_ns += now.enabled_ns - event->last.enabled_ns;
    event->untaken.running_ns += now.running_ns - event->last.running_ns;
    event->last = now;
}

void cpu_event_close(struct cpu_event *event)
{
    if (event->fd < 0)
        return;
    catch_up(event);
    event->open_ns += clock_raw_ns() - event->opened_ns;
    descriptor_clear(&event->fd);
}

uint64_t cpu_event_weigh(struct cpu_event *event, const struct record *record)
{
    uint64_t weight = record->sample.period ?: event->earlier_period ?: event->period.events;

    /* A change of period makes a software event overflow at once, on a single occurrence. */
    if (!record->sample.period && event->earlier_period && record->time_ns >= event->changed_ns) {
        event->earlier_period = 0;
        return 0;
    }
    event->period.samples++;
    event->sampled += weight;
    return weight;
}

void cpu_event_adjust_period(struct cpu_event *event, uint64_t now_ns)
{
    if (event->fd < 0 || event->only_counts)
        return;
    uint64_t before = event->period.events, after = period_decide(&event->period, now_ns);

    if (after == before)
        return;
    event->earlier_period = before;
    event->changed_ns = clock_raw_ns();
    ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &after);
}

struct event_reading cpu_event_take(struct cpu_event *event)
{
    catch_up(event);
    struct event_reading taken = event->untaken;

    event->untaken = (struct event_reading){ 0 };
    return taken;
}

double cpu_event_take_open_share(struct cpu_event *event, uint64_t since_ns, uint64_t now_ns)
{
    uint64_t open_ns = event->open_ns + (event->fd < 0 ? 0 : now_ns - event->opened_ns);

    event->open_ns = 0;
    event->opened_ns = now_ns;
    return MIN((double)open_ns / MAX(now_ns - since_ns, 1), 1);
}
