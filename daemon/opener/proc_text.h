/* Parses the text of the files in /proc/PID, parts of which the process chooses. */
#pragma once

#include <glib.h>

#include "model/process_facts.h"

struct proc_stat {
    char name[PROCESS_NAME_BYTES];
    uint32_t parent_pid, group_pid, threads;
    uint64_t start_ticks;
    bool has_terminal, is_kernel;
    bool is_exiting; /* a zombie too */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);

struct proc_status {
    uint32_t pid;       /* of the whole process */
    uint32_t inner_tid; /* as the thread sees it */
    uint32_t inner_pid; /* the same, of the process */
    uint32_t uid, gid;  /* real */
    bool has_mixed_ids, is_namespaced;
};

/* Appends the supplementary groups, as gid_t, unless groups is NULL. */
bool proc_parse_status(const char *text, struct proc_status *status, GArray *groups);

struct proc_mapping {
    struct mapping_facts facts;
    bool is_executable;
};

/* Takes one line of maps, and cuts it so that the path can point into it. */
bool proc_parse_mapping(char *line, struct proc_mapping *mapping);

/* cmdline is its arguments, each terminated, and one more zero byte follows size_bytes. */
enum shell_use proc_parse_shell_use(const char *cmdline, size_t size_bytes, bool reads_terminal);

/* The J of "slurmstepd: [J.S]", or 0. */
uint32_t proc_parse_step_title(const char *title);
