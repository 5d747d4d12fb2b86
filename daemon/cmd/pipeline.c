#include "cmd/pipeline.h"

/* Up to this many rows, a daemon's functions are as fresh as its totals. */
#define PROMPT_FUNCTION_ROWS 1000

static void request_binary(void *data, struct mapping *mapping, uint32_t pid, uint64_t address)
{
    binaries_request(((struct pipeline *)data)->binaries, mapping, pid, address);
}

static void close_window(void *data, struct batch *batch)
{
    struct pipeline *pipeline = data;
    struct window *window = attribution_close(pipeline->attribution, batch);

    attribution_sum(window);
    if (pipeline->observe)
        pipeline->observe(pipeline->observer, window);
    if (pipeline->is_finishing)
        pipeline->last_window = window;
    else
        scribe_add(pipeline->scribe, window);
}

static char *read_boot_id(void)
{
    char *text = NULL;

    g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
    return text ? g_strchomp(text) : NULL;
}

bool pipeline_start(struct pipeline *pipeline, const struct settings *settings,
                    const char *store_path, struct collector_setup setup, GError **error)
{
    bool is_daemon = setup.tree_pid < 0;
    g_autofree char *boot_id = read_boot_id();
    struct writer_setup store = {
        store_path, settings->node, boot_id, { settings->max_size_bytes, is_daemon }
    };
    struct resumption resumption = { 0 };
    struct writer *writer = writer_new(&store, &resumption, error);

    if (writer) {
        pipeline->binaries = binaries_new(setup.opener);
        pipeline->attribution = attribution_new();
        pipeline->scribe = scribe_new(
            writer, functions_new(pipeline->binaries, is_daemon ? PROMPT_FUNCTION_ROWS : 0));
        setup.node = settings->node;
        setup.sys_root = settings->sys_root;
        setup.rate_hz = settings->rate_hz;
        setup.counters = settings->events;
        setup.resumption = &resumption;
        setup.sampled_mapping = request_binary;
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
    return scribe_finish(g_steal_pointer(&pipeline->scribe), pipeline->last_window, error);
}
