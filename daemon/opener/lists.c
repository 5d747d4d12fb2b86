/* Lists processes, and their threads and executable mappings. */
#include <string.h>

#include "opener/operations.h"
#include "opener/proc_dir.h"

static bool append_if_executable(const struct proc_mapping *mapping, void *answer)
{
    struct mapping_facts facts = mapping->facts;
    const char *path = g_steal_pointer(&facts.path);

    if (mapping->is_executable) {
        g_byte_array_append(answer, (const guint8 *)&facts, sizeof facts);
        g_byte_array_append(answer, (const guint8 *)path, strlen(path) + 1);
    }
    return true;
}

int operation_list_mappings(const struct operation_context *context,
                            const struct operation_request *request, GByteArray *answer)
{
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    int result = proc_dir_open(&dir, request->pid);

    if (result == 0)
        result = proc_dir_visit_mappings(&dir, PROC_MAPS_MAX_BYTES, append_if_executable, answer);
    return result < 0 ? result : proc_dir_check_alive(&dir);
}

static void append_elements(GByteArray *answer, GArray *elements)
{
    g_byte_array_append(answer, (const guint8 *)elements->data,
                        elements->len * g_array_get_element_size(elements));
}

int operation_list_threads(const struct operation_context *context,
                           const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) threads = g_array_new(false, false, sizeof(struct thread_ids));
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    int result = proc_dir_open(&dir, request->pid);

    if (result == 0)
        result = proc_dir_list_threads(&dir, threads);
    append_elements(answer, threads);
    return result;
}

int operation_list_processes(const struct operation_context *context,
                             const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    int result = proc_list_processes(pids);

    append_elements(answer, pids);
    return result;
}
