#include "collect/probe.h"

#include <unistd.h>

#include "collect/clocks.h"
#include "model/mapping.h"

struct probe *probe_new(uint32_t pid, unsigned parts)
{
    struct probe *probe = g_new(struct probe, 1);

    *probe = (struct probe){ pid, parts, .agent_fd = -1 };
    return probe;
}

void probe_free(struct probe *probe)
{
    g_clear_pointer(&probe->mappings, g_ptr_array_unref);
    g_clear_pointer(&probe->threads, g_array_unref);
    if (probe->agent_fd >= 0)
        close(probe->agent_fd);
    g_free(probe);
}

static void add_mapping(const struct mapping_facts *facts, void *mappings)
{
    g_ptr_array_add(mappings, mapping_new(facts, clock_read_ns(CLOCK_REALTIME)));
}

static void look_closer(struct probe *probe, struct opener *opener)
{
    const struct process_facts *facts = &probe->facts;

    if (probe->parts & PROBE_MAPPINGS) {
        probe->mappings = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_unref);
        if (opener_list_mappings(opener, probe->pid, add_mapping, probe->mappings) < 0)
            g_clear_pointer(&probe->mappings, g_ptr_array_unref);
    }
    if (probe->parts & PROBE_AGENT && facts->agent_start)
        probe->agent_fd =
            opener_open_agent(opener, probe->pid, facts->agent_start, facts->agent_end);
    if (facts->is_namespaced && (probe->parts & PROBE_THREADS || probe->agent_fd >= 0)) {
        probe->threads = g_array_new(FALSE, FALSE, sizeof(struct thread_ids));
        opener_list_threads(opener, probe->pid, probe->threads);
    }
}

void probe_run(struct probe *probe, struct opener *opener)
{
    probe->began_ns = clock_raw_ns();
    probe->failure = opener_inspect(opener, probe->pid, probe->parts & PROBE_DEEP, &probe->facts);
    if (!probe->failure && !probe->facts.is_kernel)
        look_closer(probe, opener);
    probe->ended_ns = clock_raw_ns();
}
