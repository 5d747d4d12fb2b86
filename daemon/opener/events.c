/* Opens perf events, from attributes that the caller cannot choose freely. */
#include <glob.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <time.h>

#include "model/registers.h"
#include "opener/descriptor.h"
#include "opener/operations.h"

bool opener_samples_period(const struct event_spec *spec)
{
    /* Asked for its period, a software event samples every occurrence. */
    return spec->type != PERF_TYPE_SOFTWARE;
}

/* A PMU that counts on hardware lists its CPUs. Those that probe code do not, and they would read
 * config1 as the address of a path. */
static bool is_hardware_pmu(uint32_t type)
{
    glob_t lists = { 0 };
    bool found = false;

    glob("/sys/bus/event_source/devices/*/{cpus,cpumask}", GLOB_BRACE, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc && !found; i++) {
        g_autofree char *dir = g_path_get_dirname(lists.gl_pathv[i]);
        g_autofree char *path = g_build_filename(dir, "type", NULL);
        g_autofree char *text = NULL;

        found = g_file_get_contents(path, &text, NULL, NULL) &&
                g_ascii_strtoull(text, NULL, 10) == type;
    }
    globfree(&lists);
    return found;
}

static bool worker_may_open(const struct opener_event *event)
{
    uint32_t type = event->spec.type;

    return event->pid == -1 &&
           (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_SOFTWARE ||
            type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW || is_hardware_pmu(type));
}

/* A bool from the worker may hold any byte. */
static bool is_set(const bool *flag)
{
    return *(const unsigned char *)flag != 0;
}

int operation_open_event(const struct operation_context *context,
                         const struct operation_request *request, GByteArray *answer)
{
    const struct opener_event *event = &request->event;
    bool owns_ring = event->wakeup_bytes > 0, follows_process = event->pid >= 0;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = event->spec.type,
        .config = event->spec.config,
        .config1 = event->spec.config1,
        .config2 = event->spec.config2,
        .exclude_user = is_set(&event->spec.exclude_user),
        .exclude_kernel = is_set(&event->spec.exclude_kernel),
        .disabled = 1,
        .inherit = follows_process,
        .enable_on_exec = follows_process,

        .sample_period = event->period,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME |
                       (opener_samples_period(&event->spec) ? PERF_SAMPLE_PERIOD : 0),
        .sample_id_all = 1,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        /* This clock is never slewed, so the agent's cycle counts map onto it by a straight line.
         */
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC_RAW,

        .mmap = owns_ring,
        .mmap2 = owns_ring,
        .comm = owns_ring,
        .comm_exec = owns_ring,
        .task = owns_ring,
        .exclude_idle = owns_ring,
        .watermark = owns_ring,
        .wakeup_watermark = event->wakeup_bytes,
    };

    if (event->stack_bytes) {
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        /* Or the kernel would refuse it to those who may not sample the kernel. */
        attr.exclude_callchain_kernel = attr.exclude_kernel;
        attr.sample_regs_user = REGISTERS_PERF_MASK;
        attr.sample_stack_user = event->stack_bytes;
    }
    if (!context->is_local && !worker_may_open(event))
        return -EINVAL;
    return or_errno(syscall(SYS_perf_event_open, &attr, event->pid, event->cpu,
                            event->leader_fd ?: -1, PERF_FLAG_FD_CLOEXEC));
}
