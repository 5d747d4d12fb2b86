#include "collect/cpu_rig.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/refusal.h"

void cpu_rig_init(struct cpu_rig *rig, int number)
{
    *rig = (struct cpu_rig){ number };
    for (size_t i = 0; i < G_N_ELEMENTS(rig->events); i++)
        rig->events[i].fd = -1;
}

static struct opener_event prepare(struct cpu_rig *rig, const struct rig_plan *plan, unsigned index)
{
    const struct sampled_event *event = rig_plan_event(plan, index);

    rig->events[index].period = event->period;
    return (struct opener_event){ event->spec, rig->number, plan->pid, event->period.events };
}

static void open_counter(struct cpu_rig *rig, const struct rig_plan *plan, unsigned index)
{
    struct opener_event request = prepare(rig, plan, index);
    unsigned partner = rig_plan_event(plan, index)->partner;
    struct cpu_event *event = &rig->events[index];

    request.leader_fd = partner ? MAX(rig->events[partner].fd, 0) : 0;
    int failure = cpu_event_open(event, plan->opener, plan->kinds, request);

    /* The two may need one and the same counter. */
    if (failure && request.leader_fd) {
        request.leader_fd = 0;
        failure = cpu_event_open(event, plan->opener, plan->kinds, request);
    }
    rig->was_hindered |= failure == EBUSY || failure == ETIMEDOUT || failure == EMFILE ||
                         failure == ENFILE || failure == ENOMEM || failure == EAGAIN;
    if (event->fd >= 0 && !event->only_counts)
        ioctl(event->fd, PERF_EVENT_IOC_SET_OUTPUT, rig->events[EVENT_CPU_CLOCK].fd);
}

static void open_counters(struct cpu_rig *rig, const struct rig_plan *plan, bool is_hardware)
{
    for (unsigned i = EVENT_CPU_CLOCK + 1; i < plan->events->len; i++) {
        if (sampled_is_hardware(rig_plan_event(plan, i)) == is_hardware)
            open_counter(rig, plan, i);
    }
    /* Backwards, so that a pair starts together, with its leader. A tree's start at its exec. */
    for (unsigned i = plan->events->len; plan->pid < 0 && i-- > 0;) {
        if (sampled_is_hardware(rig_plan_event(plan, i)) == is_hardware && rig->events[i].fd >= 0)
            ioctl(rig->events[i].fd, PERF_EVENT_IOC_ENABLE, 0);
    }
}

enum rig_outcome cpu_rig_open(struct cpu_rig *rig, const struct rig_plan *plan, char **refusal)
{
    struct opener_event request = prepare(rig, plan, EVENT_CPU_CLOCK);
    struct cpu_event *clock = &rig->events[EVENT_CPU_CLOCK];

    request.wakeup_bytes = plan->ring_bytes / 2;
    request.stack_bytes = ring_stack_bytes(plan->ring_bytes);
    int failure = cpu_event_open(clock, plan->opener, plan->kinds, request);

    if (failure) {
        if (refusal)
            *refusal = refusal_explain(&request, failure);
        return failure == ENODEV ? RIG_OFFLINE : RIG_REFUSED;
    }
    void *page = mmap(NULL, plan->ring_bytes + getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED,
                      clock->fd, 0);

    if (page == MAP_FAILED) {
        if (refusal)
            *refusal = refusal_explain_ring(errno);
        cpu_event_close(clock);
        return RIG_NO_RING;
    }
    rig->ring = (struct ring){ page, rig };
    open_counters(rig, plan, false);
    return RIG_OPENED;
}

void cpu_rig_close(struct cpu_rig *rig, const struct rig_plan *plan)
{
    if (rig->ring.page)
        munmap(g_steal_pointer(&rig->ring.page), plan->ring_bytes + getpagesize());
    for (unsigned i = plan->events->len; i-- > 0;)
        cpu_event_close(&rig->events[i]);
    rig->has_hardware = false;
}

void cpu_rig_open_hardware(struct cpu_rig *rig, const struct rig_plan *plan)
{
    rig->was_hindered = false;
    open_counters(rig, plan, true);
    rig->has_hardware = true;
}

void cpu_rig_close_hardware(struct cpu_rig *rig, const struct rig_plan *plan)
{
    for (unsigned i = plan->events->len; i-- > 0;) {
        if (sampled_is_hardware(rig_plan_event(plan, i)))
            cpu_event_close(&rig->events[i]);
    }
    rig->has_hardware = false;
}
