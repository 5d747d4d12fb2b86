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
 * and the next name in turn for a reused buffer. Only the program's own phases are guessed so. */
static inline uint16_t *agent_tree_guess(struct layout_area *area, uint32_t parent,
                                         const char *name)
{
    return &area->guesses[((uintptr_t)name + parent * 37) % LAYOUT_GUESSES];
}

/* The same for a wrapper's literal, whose address is proof enough. */
static inline uint16_t *agent_tree_keyed_guess(struct layout_area *area, uint32_t parent,
                                               const char *name, struct layout_key key)
{
    uint64_t mixed =
        (key.site + ((uintptr_t)name << 20)) ^
        ((uint64_t)key.peer << 44 | (uint64_t)key.size_class << 37 | (uint64_t)parent << 24);

    return &area->keyed_guesses[(mixed * UINT64_C(0x9e3779b97f4a7c15)) /
                                (UINT64_MAX / LAYOUT_KEYED_GUESSES + 1)];
}

#if defined(__x86_64__)

typedef uint16_t agent_text16 __attribute__((aligned(1), may_alias));
typedef uint32_t agent_text32 __attribute__((aligned(1), may_alias));
typedef uint64_t agent_text64 __attribute__((aligned(1), may_alias));

#define AGENT_TREE_DIFFERENCE(bits, left, right, offset)                                           \
    (*(const agent_text##bits *)((left) + (offset)) ^                                              \
     *(const agent_text##bits *)((right) + (offset)))

/* Calling strcmp() would be half of a begin's work. This reads as many bytes as the known name has
 * with its NUL, which passes the end of a shorter name, but never its page: a name that might
 * cross one counts as different, and is looked up the slow way. */
__attribute__((no_sanitize_address)) static inline bool
agent_tree_same_name(const char *known, size_t known_bytes, const char *name)
{
    const size_t page_bytes = 4096, size_bytes = known_bytes + 1;

    if ((uintptr_t)name % page_bytes + size_bytes > page_bytes)
        return false;
    if (size_bytes < 4)
        return !(AGENT_TREE_DIFFERENCE(16, known, name, 0) |
                 AGENT_TREE_DIFFERENCE(16, known, name, size_bytes - 2));
    if (size_bytes < 8)
        return !(AGENT_TREE_DIFFERENCE(32, known, name, 0) |
                 AGENT_TREE_DIFFERENCE(32, known, name, size_bytes - 4));
    for (size_t offset = 0; offset + 8 < size_bytes; offset += 8) {
        if (AGENT_TREE_DIFFERENCE(64, known, name, offset))
            return false;
    }
    return !AGENT_TREE_DIFFERENCE(64, known, name, size_bytes - 8);
}

#else

/* With memory tagging, reading past the end of a name can fault even within its page. */
static inline bool agent_tree_same_name(const char *known, size_t known_bytes, const char *name)
{
    return strcmp(known, name) == 0;
}

#endif

/* The address proves nothing: a buffer is rewritten, and a library's literal is unloaded. */
static inline bool agent_tree_is_child(const struct layout_area *area, uint32_t node,
                                       uint32_t parent, const char *name)
{
    return area->nodes[node].parent == parent &&
           agent_tree_same_name(area->names + area->nodes[node].name_offset,
                                area->nodes[node].name_bytes, name);
}

static inline void agent_tree_learn(struct layout_area *area, uint16_t *guess, uint32_t node)
{
    area->nodes[*guess].next_guess = node;
    *guess = node;
}

#pragma GCC visibility pop
