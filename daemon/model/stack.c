#include "model/stack.h"

struct location *location_new(struct location facts)
{
    static gsize last_serial;
    struct location *location = g_new(struct location, 1);

    *location = facts;
    location->serial = g_atomic_pointer_add(&last_serial, 1) + 1;
    return location;
}

struct stack *stack_new(const struct frame *frames, unsigned depth, bool is_complete)
{
    static gsize last_serial;
    struct stack *stack = g_malloc(sizeof *stack + depth * sizeof *frames);

    *stack = (struct stack){
        .references = 1,
        .serial = g_atomic_pointer_add(&last_serial, 1) + 1,
        .is_complete = is_complete,
        .depth = depth,
    };
    for (unsigned i = 0; i < depth; i++) {
        stack->frames[i] = frames[i];
        mapping_ref(frames[i].mapping);
    }
    return stack;
}

struct stack *stack_ref(struct stack *stack)
{
    if (stack)
        g_atomic_int_inc(&stack->references);
    return stack;
}

void stack_unref(struct stack *stack)
{
    if (!stack || !g_atomic_int_dec_and_test(&stack->references))
        return;
    for (unsigned i = 0; i < stack->depth; i++)
        mapping_unref(stack->frames[i].mapping);
    stack_unref(stack->successor);
    g_free(stack);
}
