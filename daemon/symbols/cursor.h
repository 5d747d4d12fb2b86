/* One frame of a captured thread: the registers that are known there, and the copy of its stack. */
#pragma once

#include <string.h>

#include "collect/capture.h"
#include "model/registers.h"

struct cursor {
    uint64_t values[REGISTERS];
    uint64_t known; /* a bit for each */
    uint64_t stack_start;
    struct words stack;
};

static inline bool cursor_get(const struct cursor *cursor, uint64_t number, uint64_t *value)
{
    if (number >= REGISTERS || !(cursor->known >> number & 1))
        return false;
    *value = cursor->values[number];
    return true;
}

static inline void cursor_set(struct cursor *cursor, unsigned number, uint64_t value)
{
    cursor->values[number] = value;
    cursor->known |= UINT64_C(1) << number;
}

static inline void cursor_forget(struct cursor *cursor, unsigned number)
{
    cursor->known &= ~(UINT64_C(1) << number);
}

/* False if that word was not copied. */
static inline bool cursor_read(const struct cursor *cursor, uint64_t address, uint64_t *value)
{
    uint64_t into_bytes = address - cursor->stack_start;

    if (!cursor->stack.count || into_bytes > (cursor->stack.count - 1) * sizeof *value)
        return false;
    memcpy(value, (const char *)cursor->stack.at + into_bytes, sizeof *value);
    return true;
}
