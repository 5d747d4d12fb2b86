#include "collect/gpu_clients.h"

#include "model/each.h"

static struct gpu_process *find(const GArray *processes, uint32_t pid)
{
    EACH (struct gpu_process, process, processes) {
        if (process->pid == pid)
            return process;
    }
    return NULL;
}

/* One that has ended since the look before had a part of the span. */
static GArray *join_looks(const GArray *processes, const GArray *before)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct gpu_process));

    g_array_append_vals(all, processes->data, processes->len);
    EACH (struct gpu_process, earlier, before) {
        struct gpu_process *known = find(all, earlier->pid);
        struct gpu_process ended = { earlier->pid, false, earlier->is_of_mps, earlier->is_visible };

        if (known && !known->is_listed) {
            known->is_visible |= earlier->is_visible;
            known->is_of_mps |= earlier->is_of_mps;
        } else if (!known && earlier->is_listed) {
            g_array_append_val(all, ended);
        }
    }
    return all;
}

/* In a container, a driver can list a process by its pid there and give its use by the host's.
 * Those that hold the GPU without any use then share that of the unknown ones, as far as they can
 * be the same processes. Returns whether there were such. */
static bool pair_namespaces(GArray *all)
{
    unsigned holders = 0, unknown = 0, unknown_percent = 0;

    EACH (struct gpu_process, process, all) {
        holders += process->is_visible && !process->busy_percent;
        if (!process->is_visible && !process->is_listed && process->busy_percent) {
            unknown++;
            unknown_percent += process->busy_percent;
        }
    }
    if (!holders || !unknown)
        return false;
    unsigned each_percent = MAX(unknown_percent / MAX(holders, unknown), 1);

    for (guint i = all->len; i-- > 0;) {
        struct gpu_process *process = &g_array_index(all, struct gpu_process, i);
        bool is_unknown = !process->is_visible && !process->is_listed && process->busy_percent;

        if (is_unknown && holders) {
            holders--;
            g_array_remove_index(all, i);
        } else if (is_unknown || (process->is_visible && !process->busy_percent)) {
            process->busy_percent = each_percent;
        }
    }
    return true;
}

struct gpu_report gpu_clients_report(int32_t gpu, const struct gpu_facts *facts,
                                     const GArray *processes, GArray *before, int64_t span_ns)
{
    struct gpu_report report = { gpu, span_ns,
                                 .clients = g_array_new(FALSE, FALSE, sizeof(struct gpu_client)) };
    g_autoptr(GArray) all = join_looks(processes, before);
    bool is_paired = pair_namespaces(all);
    unsigned of_mps = 0, shown_percent = 0;

    EACH (struct gpu_process, process, all) {
        of_mps += process->is_of_mps;
        shown_percent += process->busy_percent;
    }
    bool lacks_shares = of_mps || !facts->has_shares || (!shown_percent && facts->busy_percent > 0);

    report.is_even = span_ns && (is_paired || (lacks_shares && all->len > 1));
    EACH (struct gpu_process, process, all) {
        struct gpu_client client = { process->is_visible ? process->pid : 0, 0, GPU_UNKNOWN,
                                     process->memory_bytes };

        if (!lacks_shares)
            client.busy_share = (double)process->busy_percent / MAX(shown_percent, 100);
        else if (facts->busy_percent != GPU_UNKNOWN && of_mps && !process->is_of_mps)
            client.busy_share = 0;
        else if (facts->busy_percent != GPU_UNKNOWN)
            client.busy_share = MIN(facts->busy_percent, 100) / 100.0 / (of_mps ?: all->len);
        g_array_append_val(report.clients, client);
    }
    /* In a container, the driver may leave out the processes of others. */
    if (!all->len && facts->busy_percent > 0)
        g_array_append_val(report.clients, ((struct gpu_client){ .busy_share = 1 }));
    if (!span_ns && !report.clients->len && facts->power_mw > 0)
        report.vacant_w = (double)facts->power_mw / 1000;
    g_array_set_size(before, 0);
    g_array_append_vals(before, processes->data, processes->len);
    return report;
}
