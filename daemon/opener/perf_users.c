/* Finds the processes that hold perf events. The kernel does not show what an event counts, so each
 * is taken to use hardware unless something else shows that it does not. */
#include "opener/perf_users.h"

#include <dirent.h>
#include <string.h>

#include "opener/operations.h"
#include "opener/proc_dir.h"

#define CMDLINE_MAX_BYTES 16384
/* Of one process, so that it cannot hide the others. */
#define DESCRIPTORS_MAX 32768
#define SEARCH_LIMIT_US (G_USEC_PER_SEC * OPENER_TIMEOUT_S / 2)
/* Opening a process's list costs as much as reading this many links. */
#define PROCESS_COST 4

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_ANCHORED, 0);
}

static bool lists_only_software(const char *list)
{
    g_auto(GStrv) events = g_strsplit_set(list, ",{}", -1);

    for (char **event = events; *event; event++) {
        /* The last kind is a tracepoint, whose second part is no list of modifiers. */
        if (**event && !matches("((cpu|task)-clock|([a-z]+-)?faults|cs|(context|cgroup)-switches|"
                                "(cpu-)?migrations|dummy|bpf-output|[a-z]+_time)(:|/|$)|"
                                "[a-z0-9_]+:(?![ukhpPGHSDIWebR]+$)[a-z*]",
                                *event))
            return false;
    }
    return true;
}

bool perf_command_is_software_only(const char *words, size_t size_bytes)
{
    const char *end = words + size_bytes, *word = words + strlen(words) + 1;
    bool names_events = false, is_list_next = false;

    if (word < end && matches("(trace|ftrace|sched|lock|kmem|kwork|timechart)$", word))
        return true;
    for (; word < end && strcmp(word, "--") != 0; word += strlen(word) + 1) {
        const char *list = is_list_next                         ? word
                           : g_str_has_prefix(word, "--event=") ? strchr(word, '=') + 1
                           : matches("-e.", word)               ? word + 2
                                                                : NULL;

        if (list ? !lists_only_software(list)
                 : matches("-[a-z]*[dMT]|--(detailed|metrics|topdown|transaction|pfm)", word))
            return false;
        names_events |= list != NULL;
        is_list_next = !list && matches("(-[ag]*e|--event)$", word);
    }
    return names_events;
}

struct holdings {
    bool has_events, has_bpf, is_marked;
};

static struct holdings read_holdings(uint32_t pid, uint32_t *cost)
{
    struct holdings found = { 0 };
    const struct dirent *entry;
    char text[64];

    snprintf(text, sizeof text, "/proc/%u/fd", pid);
    DIR *listing = opendir(text);

    *cost += PROCESS_COST;
    if (!listing)
        return found;
    for (int seen = 0; seen < DESCRIPTORS_MAX && (entry = readdir(listing)); seen++) {
        if (*entry->d_name == '.')
            continue;
        ssize_t size_bytes = readlinkat(dirfd(listing), entry->d_name, text, sizeof text - 1);

        text[MAX(size_bytes, 0)] = '\0';
        found.has_events |= strcmp(text, "anon_inode:[perf_event]") == 0;
        found.has_bpf |= g_str_has_prefix(text, "anon_inode:bpf");
        found.is_marked |= g_str_has_prefix(text, "/memfd:" PERF_USER_SOFTWARE_MARK);
        ++*cost;
    }
    closedir(listing);
    return found;
}

static bool uses_hardware(const struct proc_dir *dir, struct holdings holdings)
{
    g_autoptr(GString) words = g_string_new(NULL);

    /* A tracer's events are its probes and its rings. */
    if (!matches("perf($|_[0-9])", dir->stat.name))
        return !holdings.has_bpf;
    proc_dir_read(dir, "cmdline", CMDLINE_MAX_BYTES, words);
    return !perf_command_is_software_only(words->str, words->len);
}

static void look_at(uint32_t pid, uint32_t *cost, GByteArray *answer)
{
    struct holdings holdings = read_holdings(pid, cost);
    g_auto(ProcDir) dir = PROC_DIR_INIT;

    if (!holdings.has_events || holdings.is_marked || proc_dir_open(&dir, pid) < 0 ||
        !uses_hardware(&dir, holdings))
        return;
    struct perf_user user = { pid, dir.stat.parent_pid };

    g_byte_array_append(answer, (const guint8 *)&user, sizeof user);
}

int operation_list_perf_users(const struct operation_context *context,
                              const struct operation_request *request, GByteArray *answer)
{
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(uint32_t));
    int64_t until_us = g_get_monotonic_time() + SEARCH_LIMIT_US;
    uint32_t cost = 0;
    int result = 0;

    if (request->pid)
        g_array_append_val(pids, request->pid);
    else
        result = proc_list_processes(pids);
    /* The newest first, in case time runs out. */
    for (guint i = pids->len; i-- > 0 && g_get_monotonic_time() < until_us;)
        look_at(g_array_index(pids, uint32_t, i), &cost, answer);
    g_byte_array_append(answer, (const guint8 *)&cost, sizeof cost);
    return result;
}
