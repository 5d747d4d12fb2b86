/* Places in the code, and the chains of calls that led to them. */
#pragma once

#include "model/mapping.h"

#define STACK_FRAMES_MAX 1024

/* What is known of an address. It is immutable, and lasts as long as any mapping of its file.
 * Addresses that differ in nothing but offset_bytes may share one. */
struct location {
    uint64_t serial; /* never reused, unlike its address */
    const char *build_id;
    const char *function;          /* readable, valid UTF-8; or NULL */
    int64_t function_offset_bytes; /* where that starts; -1 if unknown, or if it is inlined */
    int64_t offset_bytes;          /* in the file, of an address that it stands for; or -1 */
    const char *source;            /* the source file's path as valid UTF-8, or NULL */
    uint32_t line;
    uint32_t owner;                    /* of its file */
    const struct location *inlined_in; /* the call that the compiler replaced, or NULL */
};

/* A copy with a serial of its own, for g_free(). */
struct location *location_new(struct location facts);

struct frame {
    struct mapping *mapping; /* a reference, or NULL if it is not known */
    uint64_t address;        /* in a caller, an address within its call instruction */
    /* Filled in by the thread that writes the store. NULL if the file could not be read. */
    const struct location *location;
};

/* The callers of a sampled frame, innermost first. Processes that run the same files share it, so
 * a mapping may be another process's, and only frame_offset_bytes() gives an address a meaning. */
struct stack {
    int references;
    uint64_t serial;  /* never reused, unlike its address */
    bool is_complete; /* it reaches the thread's first frame */
    bool is_located;  /* belongs to the thread that fills in the locations */
    /* An empty one holds the place of a stack that is still to be unwound, which then succeeds it.
     */
    bool is_stand_in;
    struct stack *successor;
    unsigned depth;
    struct frame frames[];
};

/* Copies the frames, and takes references to their mappings. */
struct stack *stack_new(const struct frame *frames, unsigned depth, bool is_complete);
/* Both accept NULL. */
struct stack *stack_ref(struct stack *stack);
void stack_unref(struct stack *stack);

/* In the mapped file. For the kernel it is the address. */
static inline uint64_t frame_offset_bytes(const struct frame *frame)
{
    return frame->address - frame->mapping->start + frame->mapping->offset_bytes;
}
