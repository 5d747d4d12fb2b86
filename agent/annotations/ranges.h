/* Turns other tools' ranges into spans: stacks of them, and ranges that any thread may end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RANGES_EXPORT __attribute__((visibility("default")))

#pragma GCC visibility push(hidden)

/* Opens a range on one of this thread's stacks, which any address names. */
void ranges_push(const void *stack, const char *name);
/* Ends this thread's last range on that stack. Returns whether there was one. */
bool ranges_pop(const void *stack);
int ranges_depth(const void *stack);

/* As ranges_push(), with an id for ranges_end() that is never 0. */
uint64_t ranges_start(const void *stack, const char *name);
/* The same without counting a call. */
uint64_t ranges_resume(const void *stack, const char *name);
/* Only a thread itself can end its phases, so one that another thread started ends when that
 * thread next calls a function of this file, or exits. An id that is not open is ignored. */
void ranges_end(uint64_t id);

#pragma GCC visibility pop
