#include "opener/launch.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

#include "endpoints.h"

/* The kernel cuts names to 15 bytes. */
static const char *const launchers[] = {
    "mpirun*",  "mpiexec*",   "mpispawn",   "oshrun",    "shmemrun",   "orterun",
    "orted",    "prte",       "prted",      "prterun",   "hydra_*",    "pmi_proxy",
    "srun",     "slurmstepd", "flux-*",     "aprun",     "palsd",      "jsrun",
    "charmrun", "torchrun",   "pt_elastic", "deepspeed", "horovodrun", NULL,
};

static const char *const runtimes[] = {
    "libmpi[._-]*", "libmpich*",   "libmpi[0-9]*", "libpmi*", "liboshmem*", "libsma[._]*",
    "libshmem*",    "libnvshmem*", "libgomp*",     "libomp*", "libiomp*",   "libnvomp*",
    "libtorch*",    "libnccl*",    "librccl*",     NULL,
};

static bool matches_any(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

bool launch_is_launcher(const char *name)
{
    return matches_any(launchers, name);
}

bool launch_is_runtime(const char *path)
{
    return matches_any(runtimes, basename(path)) || launch_is_agent_library(path);
}

bool launch_is_agent_library(const char *path)
{
    return g_str_has_prefix(basename(path), "libphasor");
}

bool launch_is_agent_memory(const char *path)
{
    return !strcmp(path, "/memfd:" AGENT_MEMORY_NAME);
}

struct environment {
    const char *entries;
    size_t size_bytes;
};

/* Of two entries with one name the first counts, as in getenv(). One that was cut off does not. */
static const char *value(const struct environment *env, const char *name)
{
    const char *entry = env->entries, *limit = entry + env->size_bytes, *end;
    size_t name_bytes = strlen(name);

    for (; (end = memchr(entry, '\0', limit - entry)); entry = end + 1) {
        if (!strncmp(entry, name, name_bytes) && entry[name_bytes] == '=')
            return entry + name_bytes + 1;
    }
    return NULL;
}

static bool parse_count(const char *text, int32_t *count)
{
    guint64 number;

    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, INT32_MAX, &number, NULL))
        return false;
    *count = number;
    return true;
}

/* The batch, extern and interactive steps set SLURM_PROCID too, to 0, and start no tasks. */
static bool is_in_slurm_task(const struct environment *env, const struct job_key *job)
{
    int32_t step;

    if (job->kind == JOB_SLURM && *job->step)
        return g_ascii_isdigit(*job->step);
    return !value(env, "SLURM_JOB_ID") || parse_count(value(env, "SLURM_STEP_ID"), &step);
}

static int32_t choose_rank(const struct environment *env, const struct job_key *job)
{
    /* A launcher passes on what an outer one set, so those that usually run inside others come
     * first. RANK is too common a name to count by itself. */
    const char *const candidates[] = {
        value(env, "TORCHELASTIC_RUN_ID") ? value(env, "RANK") : NULL,
        value(env, "OMPI_COMM_WORLD_RANK"),
        value(env, "PMIX_RANK"),
        value(env, "PMI_RANK"),
        value(env, "PALS_RANKID"),
        value(env, "FLUX_TASK_RANK"),
        value(env, "WORLD_SIZE") || value(env, "LOCAL_RANK") ? value(env, "RANK") : NULL,
        is_in_slurm_task(env, job) ? value(env, "SLURM_PROCID") : NULL,
    };
    int32_t rank;

    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        if (parse_count(candidates[i], &rank))
            return rank;
    }
    return RANK_NONE;
}

static void copy_as_utf8(char *to, size_t room_bytes, const char *from)
{
    g_autofree char *valid = g_utf8_make_valid(from, strnlen(from, 2 * room_bytes));
    const char *end;

    /* Leaves out a character that would be cut in two. */
    g_utf8_validate(valid, strnlen(valid, room_bytes - 1), &end);
    g_strlcpy(to, valid, end - valid + 1);
}

void launch_read_labels(const char *environment, size_t size_bytes, struct process_facts *facts)
{
    const struct environment *env = &(struct environment){ environment, size_bytes };
    const char *account;
    int32_t array, element;

    facts->rank = launch_is_launcher(facts->name) ? RANK_NONE : choose_rank(env, &facts->job);
    if (!job_kind_is_allocated(facts->job.kind))
        return;
    account = value(env, "SLURM_JOB_ACCOUNT") ?: value(env, "PBS_ACCOUNT") ?: value(env, "LSB_PROJECT_NAME");
    if (account)
        copy_as_utf8(facts->account, sizeof facts->account, account);
    parse_count(value(env, "SLURM_RESTART_COUNT"), &facts->attempt);
    if (parse_count(value(env, "SLURM_ARRAY_JOB_ID"), &array) &&
        parse_count(value(env, "SLURM_ARRAY_TASK_ID"), &element))
        g_snprintf(facts->alias, sizeof facts->alias, "%d_%d", array, element);
}
