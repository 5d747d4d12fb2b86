/* What /proc says about one process at one moment. */
#pragma once

#include "model/job_key.h"

#define RANK_NONE (-1)
#define PROCESS_NAME_BYTES 16

/* How a shell was started. For other programs it means nothing. */
enum shell_use {
    SHELL_UNKNOWN,
    SHELL_INTERACTIVE, /* no script, no -c, and a controlling terminal or -i */
    SHELL_INLINE,      /* -c, or commands from a pipe */
    SHELL_SCRIPT,
};

/* Plain data with terminated strings, since it crosses from the opener to the worker. */
struct process_facts {
    uint32_t pid, parent_pid, group_pid;
    uint32_t threads;     /* that are alive */
    uint64_t start_ticks; /* field 22 of stat */
    uint32_t uid;         /* real */
    bool is_private;      /* not dumpable, or its user or group ids differ from one another */
    bool is_kernel;
    bool is_namespaced; /* it sees other thread ids than we do */
    enum shell_use shell;
    char name[PROCESS_NAME_BYTES];
    struct job_key job;
    uint32_t slurm_job; /* from the title of root's step daemon, or 0 */

    /* The rest is filled by a deep look only. */
    bool links_agent;                /* libphasor is mapped */
    uint64_t agent_start, agent_end; /* the agent's memory, or 0 */
    /* Labels from the environment, which its user controls. */
    int32_t rank;    /* or RANK_NONE */
    int32_t attempt; /* Slurm's restart count, or 0 */
    char account[64];
    char alias[64];
};

/* Whether this is the process name of a shell. */
bool process_name_is_shell(const char *name);

/* An executable mapping, as the kernel reports it. */
struct mapping_facts {
    uint64_t start, end, offset_bytes;
    uint64_t device, inode; /* device as makedev() gives it */
    const char *path;       /* without " (deleted)"; empty for anonymous memory */
};
