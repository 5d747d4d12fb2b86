/* Recognises each job manager's cgroup layout. */
#include "model/job_key.h"

#include <glib.h>
#include <string.h>

/* Only root can make a slice or a unit here. The slices left out hold users' own subtrees. */
#define SYSTEM_SLICES "(?!/(?:user|pbspro|kubepods)\\.slice/)(?:/[^/]+\\.slice)+"
#define NUMBER "[0-9]{1,10}"
#define SLURM_STEP "(?:/step_(?<step>(?:" NUMBER "|batch|extern|interactive)(?:\\+" NUMBER ")?))?"
#define SLUID "s[0-9A-HJKMNP-TV-Z]{13}"
#define ARRAY_ELEMENT "(?<array>" NUMBER ")(?:\\[(?<index>" NUMBER ")\\])?"
#define PBS_JOB "(?<id>" ARRAY_ELEMENT "(?:\\.[A-Za-z0-9_.-]{1,200}?)?\?)(?:\\.orphan)?"
#define POD_QOS "(?:burstable|besteffort)"
/* A static pod's id is a hash without separators. */
#define POD "pod(?<id>[0-9a-f]{8}(?:[_-]?[0-9a-f]{4}){3}[_-]?[0-9a-f]{12})"
#define POD_SLICE "kubepods(?:-" POD_QOS ")?-" POD "\\.slice"

/* A pattern matches whole components from the root, and the first that matches decides. What lies
 * below a job or a unit may be named by its user, so no pattern passes through an arbitrary one. */
static const struct layout {
    const char *pattern;
    enum job_kind kind;
    bool is_escaped; /* systemd spells some bytes \xNN */
} layouts[] = {
    { .kind = JOB_SLURM,
      .pattern = "/slurm(?:_[^/]+)?/uid_(?<uid>" NUMBER ")/job_(?<id>" NUMBER ")" SLURM_STEP },
    { .kind = JOB_SLURM,
      .pattern = SYSTEM_SLICES "/(?:[^/]+_)?slurmstepd\\.scope/"
                               "(?|job_(?<id>" NUMBER ")|(?<id>" SLUID "))" SLURM_STEP },
    { .kind = JOB_PBS, .pattern = "/[^/]+\\.service/jobid/" PBS_JOB },
    { .kind = JOB_PBS,
      .pattern = "/[^/]+\\.service/jobs/(?<id>" ARRAY_ELEMENT ")(?:\\." NUMBER ")?" },
    { .kind = JOB_PBS, .pattern = "/pbspro/" PBS_JOB },
    { .kind = JOB_PBS,
      .pattern = "/pbspro\\.slice/pbspro-" PBS_JOB "\\.slice",
      .is_escaped = true },
    { .kind = JOB_LSF, .pattern = "/lsf/[^/]+/job\\.(?<id>" ARRAY_ELEMENT ")\\.[0-9]+\\.[0-9]+" },
    { .kind = JOB_FLUX,
      .pattern = "/user\\.slice/user-(?<account>" NUMBER ")\\.slice/user@\\k<account>\\.service"
                 "(?:/[^/]+\\.slice)*/(?:imp-)?shell-" NUMBER "-(?<id>f[0-9A-Za-z]{1,11})"
                 "\\.service" },
    { .kind = JOB_KUBERNETES, .pattern = "/kubepods(?:/" POD_QOS ")?/" POD },
    { .kind = JOB_KUBERNETES,
      .pattern = "/kubepods\\.slice(?:/kubepods-" POD_QOS "\\.slice)?/" POD_SLICE },
    { .kind = JOB_KUBERNETES,
      .pattern = "/system\\.slice/containerd\\.service/" POD_SLICE ":cri-containerd:[^/]+" },
    { .kind = JOB_SERVICE,
      .pattern = SYSTEM_SLICES "/(?<id>[A-Za-z0-9_:.@\\\\-]{1,247}\\.service)" },
};

const char *job_kind_name(enum job_kind kind)
{
    static const char *const names[] = {
        [JOB_NONE] = "none",       [JOB_COMMAND] = "command",
        [JOB_SERVICE] = "service", [JOB_SLURM] = "slurm",
        [JOB_PBS] = "pbs",         [JOB_LSF] = "lsf",
        [JOB_FLUX] = "flux",       [JOB_KUBERNETES] = "kubernetes",
    };

    return names[kind];
}

static const GRegex *regex_of(const struct layout *layout)
{
    static GRegex *regexes[G_N_ELEMENTS(layouts)];
    GRegex **regex = &regexes[layout - layouts];

    if (g_once_init_enter(regex)) {
        g_autofree char *whole = g_strdup_printf("\\A%s(?=/|\\z)", layout->pattern);

        g_once_init_leave(regex, g_regex_new(whole, G_REGEX_RAW, 0, NULL));
    }
    return *regex;
}

/* Decodes printable bytes only, and no slash, so that the components stay as they are. */
static char *unescape(const char *path)
{
    GString *plain = g_string_new(NULL);

    for (const char *at = path; *at; at++) {
        char byte = 0;

        if (g_str_has_prefix(at, "\\x") && g_ascii_isxdigit(at[2]) && g_ascii_isxdigit(at[3]))
            byte = g_ascii_xdigit_value(at[2]) << 4 | g_ascii_xdigit_value(at[3]);
        if (g_ascii_isgraph(byte) && byte != '/')
            at += 3;
        else
            byte = *at;
        g_string_append_c(plain, byte);
    }
    return g_string_free(plain, false);
}

static bool copy_group(const GMatchInfo *match, const char *group, char *out, size_t out_bytes)
{
    g_autofree char *text = g_match_info_fetch_named(match, group);

    return g_strlcpy(out, text ? text : "", out_bytes) > 0;
}

static uint32_t uid_of_group(const GMatchInfo *match, const char *group)
{
    char text[16];

    if (!copy_group(match, group, text, sizeof(text)))
        return UID_UNKNOWN;
    return MIN(g_ascii_strtoull(text, NULL, 10), UID_UNKNOWN);
}

static bool match_layout(const struct layout *layout, const char *path, uint32_t flux_uid,
                         struct job_key *key)
{
    g_autofree char *plain = layout->is_escaped ? unescape(path) : NULL;
    g_autoptr(GMatchInfo) match = NULL;
    char array[16], index[16];

    if (!g_regex_match(regex_of(layout), plain ? plain : path, 0, &match))
        return false;
    /* Any user can start a unit with such a name in their own manager. */
    if (layout->kind == JOB_FLUX &&
        (flux_uid == UID_UNKNOWN || uid_of_group(match, "account") != flux_uid))
        return false;

    *key = (struct job_key){ .kind = layout->kind, .uid = uid_of_group(match, "uid") };
    copy_group(match, "id", key->id, sizeof(key->id));
    copy_group(match, "step", key->step, sizeof(key->step));
    if (copy_group(match, "index", index, sizeof(index)) &&
        copy_group(match, "array", array, sizeof(array)))
        g_snprintf(key->alias, sizeof(key->alias), "%s_%s", array, index);
    if (key->kind == JOB_KUBERNETES)
        g_strdelimit(key->id, "_", '-');
    return true;
}

/* Whatever the order of the lines, a batch system wins over the pod or service that it runs in. */
static bool says_more(const struct job_key *key, const struct job_key *known)
{
    if (key->kind == known->kind)
        return !strcmp(key->id, known->id) && *key->step && !*known->step;
    if (job_kind_is_allocated(known->kind))
        return job_kind_is_allocated(key->kind) && key->kind < known->kind;
    return key->kind > known->kind;
}

static const char *path_of_line(char *line)
{
    static const char deleted[] = " (deleted)";
    char *controllers = strchr(line, ':');
    char *path = controllers ? strchr(controllers + 1, ':') : NULL;

    if (!path)
        return NULL;
    if (g_str_has_suffix(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';
    return path + 1;
}

void job_key_from_cgroups(const char *text, uint32_t flux_uid, struct job_key *key)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    const char *tried = "/";

    *key = (struct job_key){ .kind = JOB_NONE, .uid = UID_UNKNOWN };
    for (char **line = lines; *line; line++) {
        const char *path = path_of_line(*line);
        struct job_key found;

        /* Most of cgroup v1's dozen lines are the root or a repeat. */
        if (!path || !strcmp(path, "/") || !strcmp(path, tried))
            continue;
        tried = path;
        for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
            if (!match_layout(&layouts[i], path, flux_uid, &found))
                continue;
            if (says_more(&found, key))
                *key = found;
            break;
        }
    }
}
