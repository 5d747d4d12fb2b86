/* Bounds the CPU time and the memory that parsing one untrusted file may take. */
#pragma once

#include "symbols/room.h"

struct effort {
    struct share *share;
    size_t credit_bytes;      /* taken from the share, and not yet spent */
    int64_t left_ns;          /* over all stints */
    int64_t start_ns, end_ns; /* of this stint, on the thread's CPU clock */
    long tick;                /* when that clock was last read */
    bool is_spent;
};

/* A stint of at most that long, on one thread. */
void effort_begin(struct effort *effort, int64_t most_ns);
void effort_end(struct effort *effort);

/* For each step, with what it allocates. Once false, it stays so until the next stint. */
bool effort_spend(struct effort *effort, size_t size_bytes);
