/* Reads one process through its open /proc directory, which a reused pid cannot take over. */
#pragma once

#include "opener/descriptor.h"
#include "opener/proc_text.h"

typedef struct proc_dir {
    uint32_t pid;
    /* The leader's directory, or a live thread's once the leader has exited: a zombie has no
     * memory and no cgroup to show. */
    Descriptor fd;
    struct proc_stat stat; /* the leader's, counting only live threads */
} ProcDir;

#define PROC_DIR_INIT ((ProcDir){ .fd = -1 })

/* Those that return int give 0, or a negative errno: -ESRCH when the process is gone or going. */
int proc_dir_open(struct proc_dir *dir, uint32_t pid);
void proc_dir_close(struct proc_dir *dir);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ProcDir, proc_dir_close)

/* Vouches for all that was read before it, since a process that exits has already left its cgroups
 * and its memory. */
int proc_dir_check_alive(const struct proc_dir *dir);

/* Replaces text with the start of a file. */
int proc_dir_read(const struct proc_dir *dir, const char *name, size_t max_bytes, GString *text);
int proc_dir_read_status(const struct proc_dir *dir, struct proc_status *status, GArray *groups);

/* proc_dir_open(), and then proc_dir_read_status(). */
int proc_dir_open_with_owner(struct proc_dir *dir, uint32_t pid, struct proc_status *status,
                             GArray *groups);

/* The kernel allows 65,530 mappings by default, so only absurd paths reach this. */
#define PROC_MAPS_MAX_BYTES (32u << 20)

/* Calls visit for the mappings in the first max_bytes of maps, until it returns false. */
int proc_dir_visit_mappings(const struct proc_dir *dir, size_t max_bytes,
                            bool (*visit)(const struct proc_mapping *mapping, void *data),
                            void *data);

/* Append the live threads as struct thread_ids, and all processes as uint32_t. */
int proc_dir_list_threads(const struct proc_dir *dir, GArray *threads);
int proc_list_processes(GArray *pids);
