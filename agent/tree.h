/* Finds or adds the node for a phase in a thread's area. */
#pragma once

#include <string.h>

#include "layout.h"

#pragma GCC visibility push(hidden)

/* Returns the child, or the negated enum layout_loss less 1 if a limit is in the way. */
int agent_tree_child(struct layout_header *header, struct layout_area *area, uint32_t parent,
                     const char *name, const struct layout_key *key);

static inline enum layout_loss agent_tree_loss(int result)
{
    return (enum layout_loss)(-result - 1);
}

/* A guess saves hashing the name. It holds the node last begun from the same address under the
 * same parent, whose next_guess is the node that followed it the time before: itself for a literal,
 * and the next name in turn for a reused buffer. Only phases without a site or peer are guessed. */
static inline uint16_t *agent_tree_guess(struct layout_area *area, uint32_t parent,
                                         const char *name)
{
    return &area->guesses[((uintptr_t)name + parent * 37) % LAYOUT_GUESSES];
}

/* The address proves nothing: a buffer is rewritten, and a library's literal is unloaded. */
static inline bool agent_tree_is_child(const struct layout_area *area, uint32_t node,
                                       uint32_t parent, const char *name)
{
    return area->nodes[node].parent == parent &&
           strcmp(area->names + area->nodes[node].name_offset, name) == 0;
}

static inline void agent_tree_learn(struct layout_area *area, uint16_t *guess, uint32_t node)
{
    area->nodes[*guess].next_guess = node;
    *guess = node;
}

#pragma GCC visibility pop
