#include "opener/proc_text.h"

#include <string.h>
#include <sys/sysmacros.h>
#include <sys/types.h>

/* From the kernel's sched.h. */
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

/* Fields of stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_TERMINAL = 7,
    STAT_FLAGS = 9,
    STAT_THREADS = 20,
    STAT_START = 22,
};

/* Reads the next number on this line. A negative one wraps. */
static bool take_number(const char **at, unsigned base, uint64_t *number)
{
    const char *start = *at + strspn(*at, " \t");
    char *end;

    if (!g_ascii_isxdigit(*start) && *start != '-')
        return false;
    *number = g_ascii_strtoull(start, &end, base);
    *at = end;
    return end != start;
}

static bool take_text(const char **at, const char *text)
{
    if (!g_str_has_prefix(*at, text))
        return false;
    *at += strlen(text);
    return true;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    /* The name may hold brackets, spaces and newlines, but nothing after it does. */
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')'), *at;
    uint64_t fields[STAT_START + 1];

    if (!name || !name_end || name_end < name || strnlen(name_end, 3) < 3)
        return false;
    name++;
    at = name_end + strlen(") S");
    for (int i = STAT_PARENT; i <= STAT_START; i++) {
        if (!take_number(&at, 10, &fields[i]))
            return false;
    }
    *stat = (struct proc_stat){
        .parent_pid = fields[STAT_PARENT],
        .group_pid = fields[STAT_GROUP],
        .threads = fields[STAT_THREADS],
        .start_ticks = fields[STAT_START],
        .has_terminal = fields[STAT_TERMINAL] != 0,
        .is_kernel = fields[STAT_FLAGS] & PF_KTHREAD,
        .is_exiting = fields[STAT_FLAGS] & PF_EXITING,
    };
    memcpy(stat->name, name, MIN((size_t)(name_end - name), sizeof stat->name - 1));
    return true;
}

/* The kernel escapes newlines in the name, so a process cannot forge a line. */
static const char *status_value(const char *text, const char *label)
{
    const char *line = strstr(text, label);

    return line ? line + strlen(label) : "";
}

/* A line of real, effective, saved and file system ids. */
static bool parse_ids(const char *at, uint32_t *real, bool *mixed)
{
    uint64_t ids[4];

    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        if (!take_number(&at, 10, &ids[i]))
            return false;
        *mixed |= ids[i] != ids[0];
    }
    *real = ids[0];
    return true;
}

bool proc_parse_status(const char *text, struct proc_status *status, GArray *groups)
{
    const char *pid_at = status_value(text, "\nTgid:"), *tid_at = status_value(text, "\nPid:");
    const char *at = status_value(text, "\nNSpid:");
    uint64_t pid, tid, number;

    *status = (struct proc_status){ 0 };
    if (!take_number(&pid_at, 10, &pid) || !take_number(&tid_at, 10, &tid) ||
        !parse_ids(status_value(text, "\nUid:"), &status->uid, &status->has_mixed_ids) ||
        !parse_ids(status_value(text, "\nGid:"), &status->gid, &status->has_mixed_ids))
        return false;
    status->pid = pid;
    status->inner_tid = tid;
    for (unsigned level = 0; take_number(&at, 10, &number); level++) {
        status->inner_tid = number;
        status->is_namespaced = level > 0;
    }
    status->inner_pid = pid;
    for (at = status_value(text, "\nNStgid:"); take_number(&at, 10, &number);)
        status->inner_pid = number;
    for (at = status_value(text, "\nGroups:"); groups && take_number(&at, 10, &number);)
        g_array_append_vals(groups, &(gid_t){ number }, 1);
    return true;
}

static void cut_suffix(char *text, const char *suffix)
{
    if (g_str_has_suffix(text, suffix))
        text[strlen(text) - strlen(suffix)] = '\0';
}

static bool names_anonymous_memory(const char *path)
{
    return !strcmp(path, "[heap]") || !strcmp(path, "[stack]") || g_str_has_prefix(path, "[anon");
}

bool proc_parse_mapping(char *line, struct proc_mapping *mapping)
{
    struct mapping_facts *facts = &mapping->facts;
    const char *at = line;
    uint64_t major, minor;

    cut_suffix(line, "\n");
    cut_suffix(line, " (deleted)");
    if (!take_number(&at, 16, &facts->start) || !take_text(&at, "-") ||
        !take_number(&at, 16, &facts->end) || !take_text(&at, " ") || strnlen(at, 4) < 4)
        return false;
    mapping->is_executable = at[2] == 'x';
    at += strlen("rwxp");
    if (!take_number(&at, 16, &facts->offset_bytes) || !take_number(&at, 16, &major) ||
        !take_text(&at, ":") || !take_number(&at, 16, &minor) ||
        !take_number(&at, 10, &facts->inode))
        return false;
    facts->device = makedev(major, minor);
    at += strspn(at, " ");
    facts->path = names_anonymous_memory(at) ? "" : at;
    return true;
}

enum shell_use proc_parse_shell_use(const char *cmdline, size_t size_bytes, bool reads_terminal)
{
    static const char *const with_value[] = { "--rcfile", "--init-file", "--init-command", NULL };
    bool interactive = reads_terminal, reads_input = false, options_ended = false;
    unsigned to_skip = 1;

    if (!size_bytes)
        return SHELL_UNKNOWN;
    for (const char *word = cmdline; word < cmdline + size_bytes; word += strlen(word) + 1) {
        if (to_skip) {
            to_skip--;
        } else if (options_ended || (*word != '-' && *word != '+')) {
            if (reads_input)
                break;
            return SHELL_SCRIPT;
        } else if (!strcmp(word, "-") || !strcmp(word, "--")) {
            options_ended = true;
        } else if (word[1] == '-') {
            if (g_str_has_prefix(word, "--command"))
                return SHELL_INLINE;
            to_skip = g_strv_contains(with_value, word);
        } else if (strchr(word, 'c')) {
            return SHELL_INLINE;
        } else {
            interactive |= strchr(word, 'i') != NULL;
            reads_input |= strchr(word, 's') != NULL;
            to_skip = strpbrk(word, "oO") != NULL;
        }
    }
    return interactive ? SHELL_INTERACTIVE : SHELL_INLINE;
}

uint32_t proc_parse_step_title(const char *title)
{
    uint64_t job;

    if (!take_text(&title, "slurmstepd: [") || !take_number(&title, 10, &job) ||
        !take_text(&title, ".") || job > UINT32_MAX)
        return 0;
    return job;
}
