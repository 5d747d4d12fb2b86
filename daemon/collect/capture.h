/* What the kernel copied of a thread for one clock sample, and who turns that into callers. */
#pragma once

#include "collect/address_space.h"
#include "model/stack.h"

#define CAPTURE_STACK_MAX_BYTES ((size_t)32 * 1024)

struct words {
    const uint64_t *at;
    size_t count;
};

struct capture {
    /* Return addresses, innermost first: in the kernel, and what following the user's frame pointer
     * gave, which means nothing unless the code keeps one. */
    struct words kernel_returns, linked_returns;
    struct words registers; /* in perf's order; none for a 32-bit thread */
    struct words stack;     /* from the stack pointer up */
    bool is_in_kernel;
    bool has_user_part; /* a kernel thread has none, nor has a thread late in its exit */
};

/* The process that a sample came from. */
struct whereabouts {
    uint32_t pid;
    struct address_space *space;
    struct mapping *kernel;
    bool awaits_mappings; /* it is older than the collector, and a probe is to bring them */
};

/* None of these may wait. */
struct code_sink {
    /* For the mapping of each sampled address, while its process may still be there. */
    void (*sampled)(void *data, struct mapping *mapping, uint32_t pid, uint64_t address);
    /* Returns a reference. The capture is gone afterwards. */
    struct stack *(*unwind)(void *data, const struct capture *capture,
                            const struct whereabouts *where);
    /* A probe has brought the mappings of a process. */
    void (*probed)(void *data, uint32_t pid, struct address_space *space);
    void *data;
};
