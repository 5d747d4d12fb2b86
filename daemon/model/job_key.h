/* The job that a process's cgroups name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UID_UNKNOWN UINT32_MAX

enum job_kind {
    JOB_NONE,
    JOB_COMMAND, /* never from a cgroup */
    JOB_SERVICE,
    /* From here on, a manager allocated the job. */
    JOB_SLURM,
    JOB_PBS,
    JOB_LSF,
    JOB_FLUX,
    JOB_KUBERNETES,
};

struct job_key {
    enum job_kind kind;
    uint32_t uid;   /* where the path names the owner */
    char id[256];   /* valid UTF-8. Slurm's may be a SLUID, which starts with `s` */
    char step[32];  /* or empty */
    char alias[64]; /* an array's element where the path names it, such as 4711_3; or empty */
};

static inline bool job_kind_is_allocated(enum job_kind kind)
{
    return kind >= JOB_SLURM;
}

/* As the store spells it. */
const char *job_kind_name(enum job_kind kind);

/* Reads the text of /proc/PID/cgroup. flux_uid is the flux account's, or UID_UNKNOWN. */
void job_key_from_cgroups(const char *text, uint32_t flux_uid, struct job_key *key);
