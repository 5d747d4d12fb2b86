/* Walks a capture from the sampled instruction outwards. It stops rather than guess. */
#pragma once

#include "symbols/shortcuts.h"

struct unwinder {
    struct rules *rules;
    struct shortcuts *shortcuts;
    /* What is known of a mapping's file, or NULL if that is still to come. */
    const struct code *(*find_code)(void *data, struct mapping *mapping, uint32_t pid,
                                    uint64_t address);
    void *data;
};

/* The same in every process that runs the same file. */
struct frame_key {
    uint64_t serial, offset_bytes;
};

/* The callers of the sampled frame. It holds no references. */
struct trace {
    struct stack *known; /* if a shortcut gave them, and then the rest means nothing */
    struct evidence evidence;
    unsigned depth;
    bool is_complete;
    struct mapping *awaited; /* whose file it stopped for, or NULL */
    struct frame frames[STACK_FRAMES_MAX];
    struct frame_key keys[STACK_FRAMES_MAX];
};

void unwind(const struct unwinder *unwinder, const struct capture *capture,
            const struct whereabouts *where, struct trace *trace);
