/* Runs a supervisor and other children for the opener's tests. All die with the test. */
#pragma once

#include <sys/types.h>

#include "opener/opener.h"

#define skip_unless_root()                                                                         \
    do {                                                                                           \
        if (geteuid() != 0) {                                                                      \
            print_message("needs root\n");                                                         \
            skip();                                                                                \
        }                                                                                          \
    } while (0)

struct rig {
    struct opener *opener;
    char *sys_root; /* holds the meter intel-rapl:0, which reads 42 */
    /* With a remote opener. */
    pid_t supervisor;
    int control_fd;
};

/* cmocka fixtures, which make the state a struct rig. */
int rig_start_local(void **state);
int rig_start_remote(void **state);
int rig_stop(void **state);

/* Returns a child that sleeps, once prepare has run in it and called rig_child_ready() or returned.
 */
pid_t rig_child(void (*prepare)(void));
void rig_child_ready(void);
/* Makes the calling child an ordinary user, as if that user had started it. */
void rig_child_become(uid_t uid);
void rig_end_child(pid_t pid);
/* The youngest live child of a process, or 0. */
pid_t rig_last_child(pid_t parent);

/* Polls until the condition holds; the limit only keeps a failure from hanging. */
#define rig_await(condition)                                                                       \
    for (int polls = 0; !(condition); polls++, g_usleep(1000))                                     \
    assert_true(polls < 60000)
