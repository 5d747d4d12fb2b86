/* Keeps the phases of OpenMP's regions, barriers and tasks, whichever runtime reports them. */
#include "regions.h"

#include <errno.h>
#include <stdlib.h>

#define MOST_THREADS 4096 /* the agent's limit */
#define MOST_TASKWAITS 128

static const char region_name[] = "omp_parallel", barrier_name[] = "omp_barrier",
                  task_name[] = "omp_task", taskwait_name[] = "omp_taskwait";

static __thread struct {
    struct place place;
    unsigned lost_depth; /* of regions that had no memory, and those inside them */
    /* Whatever its task, a wait ends on the thread and in the order that it began. */
    unsigned taskwait_depth;
    struct task taskwaits[MOST_TASKWAITS]; /* each with the site of the wait */
} self;

/* Regions and tasks are at even addresses, which leaves these for what waits inside them. */
static uintptr_t barrier_object(void)
{
    return (uintptr_t)self.place.region + 1;
}

static uintptr_t taskwait_object(void)
{
    return (self.place.task.object ?: (uintptr_t)self.place.region) + 3;
}

struct region *regions_start(const struct runtime *runtime, const void *site, unsigned most_threads)
{
    unsigned room = most_threads < MOST_THREADS ? most_threads : MOST_THREADS;
    int saved_errno = errno;
    struct region *region =
        self.lost_depth ? NULL : malloc(sizeof *region + room * sizeof *region->workers);

    errno = saved_errno;
    if (!region) {
        self.lost_depth++;
        return NULL;
    }
    phasor_span_begin(region_name, site, (uintptr_t)region);
    *region = (struct region){ .runtime = runtime,
                               .site = site,
                               .starter = &self,
                               .context = phasor_context_get(),
                               .outer = self.place,
                               .room = room };
    self.place = (struct place){ region, site, runtime };
    return region;
}

void regions_end(void)
{
    struct region *region = self.place.region;

    if (!regions_is_inside()) {
        self.lost_depth -= self.lost_depth > 0;
        return;
    }
    /* The runtime's barrier has ordered what the workers wrote. */
    unsigned count = order_observe(&region->count);

    phasor_team_dismiss(region->workers, count < region->room ? count : region->room,
                        (uintptr_t)region);
    phasor_span_end((uintptr_t)region);
    self.place = region->outer;
    free(region);
}

void regions_join(struct region *region)
{
    if (region && region->starter == &self)
        return;
    phasor_team_leave();
    self.place = (struct place){ 0 };
    if (!region)
        return;
    unsigned index = order_add_shared(&region->count, 1);

    self.place = (struct place){ region, region->site, region->runtime };
    if (index >= region->room)
        return;
    phasor_context_join(region->context, (uintptr_t)region);
    phasor_span_begin(region_name, region->site, (uintptr_t)region);
    region->workers[index] = phasor_team_enlist((uintptr_t)region);
}

bool regions_is_inside(void)
{
    return self.place.region && !self.lost_depth;
}

const struct runtime *regions_runtime(void)
{
    return self.place.runtime;
}

void regions_begin_barrier(const void *site)
{
    phasor_span_begin(barrier_name, site ?: self.place.site, barrier_object());
}

void regions_begin_uncounted_barrier(const void *site)
{
    phasor_span_resume(barrier_name, site ?: self.place.site, barrier_object());
}

void regions_count_barrier(const void *site)
{
    phasor_span_count(barrier_name, site ?: self.place.site);
}

void regions_end_barrier(void)
{
    if (phasor_team_is_dismissed()) {
        phasor_team_leave();
        self.place = (struct place){ 0 };
        return;
    }
    /* libomp may not report the end of an untied task on the thread that ran its last part. */
    if (self.place.task.object)
        regions_switch_task((struct task){ 0 }, false);
    phasor_span_end(barrier_object());
}

/* The wait that the thread's explicit task is in, or NULL. */
static const struct task *own_taskwait(void)
{
    unsigned last = self.taskwait_depth - 1;

    return last < MOST_TASKWAITS && self.taskwaits[last].object == self.place.task.object
               ? &self.taskwaits[last]
               : NULL;
}

struct task regions_switch_task(struct task next, bool is_new)
{
    struct task former = self.place.task;

    if (former.object) {
        if (own_taskwait())
            phasor_span_end(taskwait_object());
        phasor_span_end(former.object);
    }
    self.place.task = next;
    if (next.object) {
        const struct task *wait = own_taskwait();

        (is_new ? phasor_span_begin : phasor_span_resume)(task_name, next.site, next.object);
        if (wait)
            phasor_span_resume(taskwait_name, wait->site, taskwait_object());
    }
    return former;
}

void regions_begin_taskwait(const void *site)
{
    site = site ?: self.place.task.site ?: self.place.site;
    if (self.taskwait_depth < MOST_TASKWAITS) {
        self.taskwaits[self.taskwait_depth] = (struct task){ self.place.task.object, site };
        phasor_span_begin(taskwait_name, site, taskwait_object());
    } else {
        phasor_span_count(taskwait_name, site);
    }
    self.taskwait_depth++;
}

void regions_end_taskwait(void)
{
    if (self.taskwait_depth == 0 || --self.taskwait_depth >= MOST_TASKWAITS)
        return;
    /* See regions_end_barrier(). */
    if (self.place.task.object && !self.taskwaits[self.taskwait_depth].object)
        regions_switch_task((struct task){ 0 }, false);
    phasor_span_end(taskwait_object());
}
