/* Turns other tools' ranges into spans: stacks of them, and ranges that any thread may end. */
#include "ranges.h"

#include <stddef.h>

#include "order.h"
#include "phasor_runtime.h"

#define MOST_OPEN 256
#define STARTED_SLOTS 16384
#define MOST_PROBES 64

struct range {
    const void *stack;
    uintptr_t object;
    uint64_t id; /* 0 if only this thread can end it */
};

struct open_ranges {
    unsigned count;
    uint64_t excess; /* pushed while there was no room */
    uint64_t serial, seen_foreign_ends;
    struct range ranges[MOST_OPEN];
};

static __thread struct open_ranges thread_ranges;
/* Each open id, at its remainder. */
static _Atomic uint64_t started[STARTED_SLOTS];
static _Atomic uint64_t last_id, foreign_ends;

/* No address, and unlike the objects of another library that holds a copy of this file. */
static uintptr_t new_object(struct open_ranges *open)
{
    return UINT64_C(1) << 63 | ((uintptr_t)started >> 12 << 32) | (uint32_t)++open->serial;
}

static bool release(uint64_t id)
{
    return id && order_replace(&started[id % STARTED_SLOTS], &id, 0);
}

static void close_range(struct open_ranges *open, unsigned index)
{
    phasor_span_end(open->ranges[index].object);
    release(open->ranges[index].id);
    for (open->count--; index < open->count; index++)
        open->ranges[index] = open->ranges[index + 1];
}

/* This thread's ranges, less those that others have ended. */
static struct open_ranges *own_ranges(void)
{
    struct open_ranges *open = &thread_ranges;
    uint64_t ends = order_observe(&foreign_ends);

    if (ends == open->seen_foreign_ends)
        return open;
    open->seen_foreign_ends = ends;
    for (unsigned i = open->count; i-- > 0;) {
        uint64_t id = open->ranges[i].id;

        if (id && order_load(&started[id % STARTED_SLOTS]) != id)
            close_range(open, i);
    }
    return open;
}

void ranges_push(const void *stack, const char *name)
{
    struct open_ranges *open = own_ranges();
    uintptr_t object = new_object(open);

    phasor_span_begin_named(name, object);
    if (open->count < MOST_OPEN && !open->excess) {
        open->ranges[open->count++] = (struct range){ stack, object };
    } else {
        phasor_span_end(object);
        open->excess++;
    }
}

bool ranges_pop(const void *stack)
{
    struct open_ranges *open = own_ranges();

    if (open->excess) {
        open->excess--;
        return true;
    }
    for (unsigned i = open->count; i-- > 0;) {
        if (open->ranges[i].stack == stack) {
            close_range(open, i);
            return true;
        }
    }
    return false;
}

int ranges_depth(const void *stack)
{
    const struct open_ranges *open = &thread_ranges;
    int depth = open->excess;

    for (unsigned i = 0; i < open->count; i++)
        depth += open->ranges[i].stack == stack;
    return depth;
}

static uint64_t start(const void *stack, const char *name, void (*begin)(const char *, uintptr_t))
{
    struct open_ranges *open = own_ranges();
    uintptr_t object = new_object(open);

    begin(name, object);
    for (int i = 0; i < MOST_PROBES && open->count < MOST_OPEN; i++) {
        uint64_t id = order_add_shared(&last_id, 1) + 1, none = 0;

        if (order_replace(&started[id % STARTED_SLOTS], &none, id)) {
            open->ranges[open->count++] = (struct range){ stack, object, id };
            return id;
        }
    }
    phasor_span_end(object);
    return UINT64_MAX;
}

uint64_t ranges_start(const void *stack, const char *name)
{
    return start(stack, name, phasor_span_begin_named);
}

uint64_t ranges_resume(const void *stack, const char *name)
{
    return start(stack, name, phasor_span_resume_named);
}

void ranges_end(uint64_t id)
{
    struct open_ranges *open = own_ranges();

    for (unsigned i = open->count; id && i-- > 0;) {
        if (open->ranges[i].id == id) {
            close_range(open, i);
            return;
        }
    }
    if (release(id))
        order_add_shared(&foreign_ends, 1);
}
