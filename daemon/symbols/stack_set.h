/* The stacks that were sampled lately, so that later stages work on each only once. */
#pragma once

#include "symbols/unwind.h"

/* It starts again at this many frames. */
#define STACK_SET_FRAMES_MAX (1 << 19)

struct stack_set;

struct stack_set *stack_set_new(void);
void stack_set_free(struct stack_set *set);

/* Returns a reference. */
struct stack *stack_set_add(struct stack_set *set, const struct trace *trace);

/* Lets go of those that are incomplete or have not come again, and so of their files. */
void stack_set_age(struct stack_set *set, int64_t time_s);
