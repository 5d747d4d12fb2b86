/* Gathers the facts about one process. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "layout.h"
#include "opener/launch.h"
#include "opener/operations.h"
#include "opener/proc_dir.h"

#define CGROUP_MAX_BYTES (128u << 10)
#define CMDLINE_MAX_BYTES 4096
/* The kernel allows no more at exec. */
#define ENVIRON_MAX_BYTES (6u << 20)
/* How far a launcher may be above its ranks, with wrapper scripts between them. */
#define ANCESTOR_LEVELS 3
/* An ancestor's mappings are read again for each of its descendants. */
#define ANCESTOR_MAPS_MAX_BYTES (512u << 10)

/* Gives the empty string for a link that cannot be read. */
static const char *read_link(const struct proc_dir *dir, const char *name, char target[PATH_MAX])
{
    ssize_t size_bytes = readlinkat(dir->fd, name, target, PATH_MAX - 1);

    target[MAX(size_bytes, 0)] = '\0';
    return target;
}

static enum shell_use read_shell_use(const struct proc_dir *dir, GString *text)
{
    char input[PATH_MAX];
    bool reads_terminal =
        dir->stat.has_terminal && !g_str_has_prefix(read_link(dir, "fd/0", input), "pipe:");

    proc_dir_read(dir, "cmdline", CMDLINE_MAX_BYTES, text);
    return proc_parse_shell_use(text->str, text->len, reads_terminal);
}

static uint32_t read_slurm_job(const struct proc_dir *dir, GString *text)
{
    char program[PATH_MAX];

    /* Any user can give sudo a name and a title, but not another file. */
    if (!g_str_has_prefix(basename(read_link(dir, "exe", program)), "slurmstepd"))
        return 0;
    proc_dir_read(dir, "cmdline", CMDLINE_MAX_BYTES, text);
    return proc_parse_step_title(text->str);
}

static int look(const struct proc_dir *dir, uint32_t flux_uid, struct process_facts *facts)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct proc_status status;
    struct stat file;
    int result = proc_dir_read_status(dir, &status, NULL);

    if (result < 0)
        return result;
    /* The files of a process that is not dumpable belong to root. */
    if (fstatat(dir->fd, "status", &file, 0) < 0)
        return -ESRCH;
    facts->pid = dir->pid;
    facts->parent_pid = dir->stat.parent_pid;
    facts->group_pid = dir->stat.group_pid;
    facts->threads = dir->stat.threads;
    facts->start_ticks = dir->stat.start_ticks;
    facts->uid = status.uid;
    facts->is_private = status.has_mixed_ids || file.st_uid != status.uid;
    facts->is_kernel = dir->stat.is_kernel;
    facts->is_namespaced = status.is_namespaced;
    facts->rank = RANK_NONE;
    memcpy(facts->name, dir->stat.name, sizeof facts->name);

    /* A kernel without cgroups has no such file. */
    result = proc_dir_read(dir, "cgroup", CGROUP_MAX_BYTES, text);
    if (result < 0 && result != -ESRCH && result != -ENAMETOOLONG)
        return result;
    job_key_from_cgroups(text->str, flux_uid, &facts->job);
    if (process_name_is_shell(facts->name))
        facts->shell = read_shell_use(dir, text);
    if (status.uid == 0 && !strcmp(facts->name, "slurmstepd"))
        facts->slurm_job = read_slurm_job(dir, text);
    return 0;
}

struct mapped {
    bool has_runtime, links_agent;
    uint64_t agent_start, agent_end;
};

/* A collector maps other programs' memory too, but the header only by itself. */
static bool is_own_agent_memory(const struct mapping_facts *mapping)
{
    return !mapping->offset_bytes && mapping->end - mapping->start > LAYOUT_HEADER_BYTES &&
           launch_is_agent_memory(mapping->path);
}

static bool note_mapping(const struct proc_mapping *mapping, void *data)
{
    const char *path = mapping->facts.path;
    struct mapped *mapped = data;

    if (mapping->is_executable) {
        mapped->has_runtime = mapped->has_runtime || launch_is_runtime(path);
        mapped->links_agent |= launch_is_agent_library(path);
    } else if (!mapped->agent_end && is_own_agent_memory(&mapping->facts)) {
        mapped->has_runtime = true;
        mapped->agent_start = mapping->facts.start;
        mapped->agent_end = mapping->facts.end;
    }
    return true;
}

static bool has_parallel_ancestor(const struct process_facts *facts)
{
    uint32_t pid = facts->parent_pid;

    for (int level = 0; level < ANCESTOR_LEVELS && pid; level++) {
        g_auto(ProcDir) dir = PROC_DIR_INIT;
        struct mapped mapped = { 0 };
        struct proc_status status;

        /* A younger process has only reused the ancestor's pid. */
        if (proc_dir_open(&dir, pid) < 0 || dir.stat.start_ticks > facts->start_ticks ||
            proc_dir_read_status(&dir, &status, NULL) < 0 || status.uid != facts->uid)
            return false;
        if (launch_is_launcher(dir.stat.name))
            return true;
        proc_dir_visit_mappings(&dir, ANCESTOR_MAPS_MAX_BYTES, note_mapping, &mapped);
        if (mapped.has_runtime)
            return true;
        pid = dir.stat.parent_pid;
    }
    return false;
}

/* What cannot be read is left out: a local opener may not see into a private process. */
static void look_deeper(const struct proc_dir *dir, struct process_facts *facts)
{
    g_autoptr(GString) environment = g_string_new(NULL);
    struct mapped mapped = { 0 };

    proc_dir_visit_mappings(dir, PROC_MAPS_MAX_BYTES, note_mapping, &mapped);
    facts->links_agent = mapped.links_agent;
    facts->agent_start = mapped.agent_start;
    facts->agent_end = mapped.agent_end;
    if (job_kind_is_allocated(facts->job.kind) || mapped.has_runtime ||
        has_parallel_ancestor(facts)) {
        proc_dir_read(dir, "environ", ENVIRON_MAX_BYTES, environment);
        launch_read_labels(environment->str, environment->len, facts);
    }
}

static int inspect(const struct operation_context *context, const struct operation_request *request,
                   struct process_facts *facts)
{
    g_auto(ProcDir) dir = PROC_DIR_INIT;
    int result = proc_dir_open(&dir, request->pid);

    /* The padding crosses to the worker too. */
    memset(facts, 0, sizeof *facts);
    if (result == 0)
        result = look(&dir, context->flux_uid, facts);
    if (result < 0)
        return result;
    if (request->operation == OPERATION_INSPECT_DEEP && !facts->is_kernel)
        look_deeper(&dir, facts);
    return proc_dir_check_alive(&dir);
}

int operation_inspect(const struct operation_context *context,
                      const struct operation_request *request, GByteArray *answer)
{
    struct process_facts facts;
    int result = inspect(context, request, &facts);

    /* Perhaps only the thread that we looked through has exited. */
    if (result == -ESRCH && facts.threads > 1)
        result = inspect(context, request, &facts);
    g_byte_array_append(answer, (const guint8 *)&facts, sizeof facts);
    return result;
}
