/* The OMPT tool, for LLVM's and Intel's runtimes. */
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdlib.h>

#include "../interpose/holds.h"
#include "../interpose/module.h"
#include "regions.h"
#include "runtimes.h"

/* An explicit task's word holds its site and these, so that tasks need no memory. */
#define TASK_EXPLICIT (UINT64_C(1) << 63)
#define TASK_STARTED (UINT64_C(1) << 62)

/* ompt_sync_region_reduction, which the oldest headers lack. */
#define SYNC_REDUCTION 7

static struct module runtime_module;

/* The taskgroup that the thread began last, while it lasts. */
static __thread struct {
    uint64_t task_word; /* libomp passes only a copy of it */
    const void *site;
} group;

static struct task task_of(const ompt_data_t *data)
{
    if (!data || !(data->value & TASK_EXPLICIT))
        return (struct task){ 0 };
    return (struct task){ (uintptr_t)data,
                          (const void *)(data->value & ~(TASK_EXPLICIT | TASK_STARTED)) };
}

static void on_parallel_begin(ompt_data_t *task, const ompt_frame_t *frame, ompt_data_t *parallel,
                              unsigned threads, int flags, const void *site)
{
    parallel->ptr = regions_start(NULL, site, threads);
}

static void on_parallel_end(ompt_data_t *parallel, ompt_data_t *task, int flags, const void *site)
{
    regions_end();
}

static void on_implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
                             ompt_data_t *task, unsigned threads, unsigned index, int flags)
{
    /* Initial tasks are a thread's first, which has no region, and those of a league of teams. */
    if (endpoint == ompt_scope_begin && index > 0 && parallel)
        regions_join(parallel->ptr);
    else if (index > 0 && !(flags & ompt_task_initial))
        regions_join(NULL);
}

/* A worker hears of the end of a region's last barrier only when the next region starts. */
static void on_wait(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint, ompt_data_t *parallel,
                    ompt_data_t *task, const void *site)
{
    bool is_begin = endpoint == ompt_scope_begin;

    if (kind == ompt_sync_region_taskwait || kind == ompt_sync_region_taskgroup)
        is_begin ? regions_begin_taskwait(site) : regions_end_taskwait();
    else if ((int)kind != SYNC_REDUCTION)
        is_begin ? regions_begin_barrier(site) : regions_end_barrier();
}

static void on_sync_region(ompt_sync_region_t kind, ompt_scope_endpoint_t endpoint,
                           ompt_data_t *parallel, ompt_data_t *task, const void *site)
{
    if (kind == ompt_sync_region_taskgroup) {
        group.task_word = task ? task->value : 0;
        group.site = endpoint == ompt_scope_begin ? site : NULL;
    }
}

/* libomp gives a taskloop's tasks a site of its own. The loop's is that of the taskgroup around it,
 * or that of the task which creates a part of a long loop. */
static const void *creation_site(const ompt_data_t *parent, const void *site)
{
    if (!module_holds(&runtime_module, site))
        return site;
    if (group.site && parent && parent->value == group.task_word)
        return group.site;
    return task_of(parent).site ?: site;
}

static void on_task_create(ompt_data_t *parent, const ompt_frame_t *frame, ompt_data_t *task,
                           int flags, int has_dependences, const void *site)
{
    if (flags & ompt_task_explicit)
        task->value = TASK_EXPLICIT | (uintptr_t)creation_site(parent, site);
}

/* There is no next task when an event is fulfilled, which any thread may do. */
static void on_task_schedule(ompt_data_t *former, ompt_task_status_t status, ompt_data_t *next)
{
    if (!next)
        return;
    bool is_new = (next->value & (TASK_EXPLICIT | TASK_STARTED)) == TASK_EXPLICIT;

    if (is_new)
        next->value |= TASK_STARTED;
    regions_switch_task(task_of(next), is_new);
}

static void on_acquire(ompt_mutex_t kind, unsigned hint, unsigned how, ompt_wait_id_t lock,
                       const void *site)
{
    if (kind == ompt_mutex_critical)
        holds_begin_wait((const void *)lock, site);
}

static void on_acquired(ompt_mutex_t kind, ompt_wait_id_t lock, const void *site)
{
    if (kind == ompt_mutex_critical) {
        holds_end_wait((const void *)lock);
        holds_begin((const void *)lock, site);
    }
}

static void on_released(ompt_mutex_t kind, ompt_wait_id_t lock, const void *site)
{
    if (kind == ompt_mutex_critical)
        holds_end((const void *)lock);
}

static int initialize(ompt_function_lookup_t look_up, int device, ompt_data_t *tool)
{
    static const struct {
        ompt_callbacks_t event;
        void *callback;
    } callbacks[] = {
        { ompt_callback_parallel_begin, on_parallel_begin },
        { ompt_callback_parallel_end, on_parallel_end },
        { ompt_callback_implicit_task, on_implicit_task },
        { ompt_callback_sync_region, on_sync_region },
        { ompt_callback_sync_region_wait, on_wait },
        { ompt_callback_task_create, on_task_create },
        { ompt_callback_task_schedule, on_task_schedule },
        { ompt_callback_mutex_acquire, on_acquire },
        { ompt_callback_mutex_acquired, on_acquired },
        { ompt_callback_mutex_released, on_released },
    };
    ompt_set_callback_t set = (ompt_set_callback_t)look_up("ompt_set_callback");

    /* A runtime that is linked statically has the program's sites in its file. */
    if (module_at(look_up, &runtime_module) && !*runtime_module.path)
        runtime_module = (struct module){ 0 };
    for (size_t i = 0; set && i < sizeof callbacks / sizeof *callbacks; i++)
        set(callbacks[i].event, callbacks[i].callback);
    return set != NULL;
}

static void finalize(ompt_data_t *tool)
{
}

/* LLVM's runtime loads its tool for ThreadSanitizer only if no other has started. */
extern void __tsan_init(void) __attribute__((weak));

/* A runtime has one tool, whose words in each region and task cannot be shared. So any other that
 * the user has asked for wins. Weak, so that one in the program does too. */
__attribute__((visibility("default"), weak)) ompt_start_tool_result_t *
ompt_start_tool(unsigned version, const char *runtime);

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime)
{
    static ompt_start_tool_result_t tool = { initialize, finalize };
    __typeof__(ompt_start_tool) *next = dlsym(RTLD_NEXT, "ompt_start_tool");
    const char *libraries = getenv("OMP_TOOL_LIBRARIES");

    if (!next)
        dlerror();
    ompt_start_tool_result_t *other = next ? next(version, runtime) : NULL;

    if (other || (libraries && *libraries) || __tsan_init || runtimes_are_off())
        return other;
    return &tool;
}
