#include "cmd/pipeline.h"

#include <malloc.h>

#include "collect/boot.h"
#include "model/units.h"

/* Up to this many rows, a daemon's functions are as fresh as its totals. */
#define PROMPT_FUNCTION_ROWS 1000

/* For a file that samples need to be unwound. A daemon's answers may be only two seconds behind. */
#define DAEMON_PATIENCE_NS (800 * NS_PER_MS)
#define RUN_PATIENCE_NS (8 * NS_PER_S)

/* Unless told, glibc raises its thresholds as large blocks are freed, and each loader then keeps as
 * much memory as the tables of its largest file took. */
#define DAEMON_UNMAPPED_FROM_BYTES (512 << 10)
/* Over a short life, faulting pages in again costs more than keeping them. */
#define RUN_UNMAPPED_FROM_BYTES (8 << 20)

/* Where there are meters, a run that is killed loses up to this many seconds. */
#define RUN_LOOK_AHEAD_WINDOWS 15

#define LAST_LOOK_NS NS_PER_MS

static void close_window(void *data, struct batch *batch)
{
    struct pipeline *pipeline = data;

    g_queue_push_tail(&pipeline->held, attribution_close(pipeline->attribution, batch));
}

/* At the end, the newest is kept back for scribe_finish(). */
static void pass_on(struct pipeline *pipeline, struct window *window, bool is_ending)
{
    attribution_sum(window);
    if (pipeline->observe)
        pipeline->observe(pipeline->observer, window);
    if (pipeline->last_window)
        scribe_add(pipeline->scribe, g_steal_pointer(&pipeline->last_window));
    if (is_ending)
        pipeline->last_window = window;
    else
        scribe_add(pipeline->scribe, window);
}

/* Passes on the windows whose stacks are all unwound and whose meters are read. Returns whether
 * samples still wait. */
static bool release_windows(void *data)
{
    struct pipeline *pipeline = data;
    bool is_waiting = stacks_resume(pipeline->stacks);

    while (pipeline->held.length && stacks_settle(pipeline->stacks, pipeline->held.head->data)) {
        struct window *window = g_queue_pop_head(&pipeline->held);

        states_assign(pipeline->states, window);
        bool is_last = pipeline->is_finishing && !pipeline->held.length;

        energy_add(pipeline->energy, window, is_last);
        while ((window = energy_take(pipeline->energy)))
            pass_on(pipeline, window, is_last);
    }
    return is_waiting;
}

bool pipeline_start(struct pipeline *pipeline, const struct settings *settings,
                    const char *store_path, struct collector_setup setup, GError **error)
{
    bool is_daemon = setup.tree_pid < 0;
    int unmapped_from_bytes = is_daemon ? DAEMON_UNMAPPED_FROM_BYTES : RUN_UNMAPPED_FROM_BYTES;
    g_autofree char *boot_id = boot_read_id();
    struct writer_setup store = { store_path,
                                  settings->node,
                                  boot_id,
                                  { settings->max_size_bytes, is_daemon },
                                  settings->events.formulas };
    struct resumption resumption = { 0 };
    struct writer *writer = writer_new(&store, &resumption, error);

    mallopt(M_MMAP_THRESHOLD, unmapped_from_bytes);
    mallopt(M_TRIM_THRESHOLD, unmapped_from_bytes);
    if (writer) {
        pipeline->binaries = binaries_new(setup.opener);
        if (!is_daemon)
            binaries_set_brief(pipeline->binaries);
        pipeline->stacks =
            stacks_new(pipeline->binaries, is_daemon ? DAEMON_PATIENCE_NS : RUN_PATIENCE_NS);
        pipeline->states = states_new(pipeline->binaries);
        pipeline->attribution = attribution_new();
        pipeline->energy = energy_new(is_daemon ? 0 : RUN_LOOK_AHEAD_WINDOWS, states_name_function,
                                      pipeline->states);
        pipeline->scribe = scribe_new(
            writer, functions_new(pipeline->binaries, is_daemon ? PROMPT_FUNCTION_ROWS : 0),
            sites_new(pipeline->binaries));
        setup.node = settings->node;
        setup.sys_root = settings->sys_root;
        setup.rate_hz = settings->rate_hz;
        setup.counters = settings->events.counters;
        setup.uncore = settings->events.uncore;
        setup.resumption = &resumption;
        setup.code = stacks_sink(pipeline->stacks);
        setup.passed = release_windows;
        setup.closed = close_window;
        setup.data = pipeline;
        pipeline->collector = collector_new(&setup, error);
        if (!pipeline->collector)
            writer_free(writer);
    }
    resumption_clear(&resumption);
    return pipeline->collector;
}

bool pipeline_finish(struct pipeline *pipeline, int64_t root_cpu_ns, int64_t tree_cpu_ns,
                     GError **error)
{
    pipeline->is_finishing = true;
    collector_finish(pipeline->collector, root_cpu_ns, tree_cpu_ns);
    while (release_windows(pipeline))
        g_usleep(LAST_LOOK_NS / NS_PER_US);
    return scribe_finish(g_steal_pointer(&pipeline->scribe), pipeline->last_window, error);
}
