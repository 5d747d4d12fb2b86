/* Carries a thread's open phases across a fork. */
#include "inheritance.h"

#include <sys/mman.h>

#include "chain.h"
#include "tree.h"

static size_t size_bytes(uint32_t depth)
{
    return sizeof(struct agent_inheritance) + depth * sizeof(struct agent_inherited_phase);
}

struct agent_inheritance *agent_inheritance_new(const struct layout_area *area,
                                                enum ticks_source source)
{
    const struct layout_node *node = &area->nodes[order_load(&area->innermost)];
    /* The allocator may have locked itself for the fork already. */
    struct agent_inheritance *inheritance = mmap(
        NULL, size_bytes(node->depth), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (inheritance == MAP_FAILED)
        return NULL;
    inheritance->source = source;
    inheritance->depth = node->depth;
    agent_inheritance_restart(inheritance);
    for (; node->depth > 0; node = &area->nodes[node->parent]) {
        struct agent_inherited_phase *phase = &inheritance->phases[node->depth - 1];

        phase->key = node->key;
        phase->object = order_load(&node->object);
        memcpy(phase->name, area->names + node->name_offset, node->name_bytes);
    }
    return inheritance;
}

void agent_inheritance_free(struct agent_inheritance *inheritance)
{
    if (inheritance)
        munmap(inheritance, size_bytes(inheritance->depth));
}

uint32_t agent_inheritance_reopen(const struct agent_inheritance *inheritance,
                                  struct layout_header *header, struct layout_area *area)
{
    /* Another of the child's threads may have used the area since the fork. */
    uint64_t start_ticks = inheritance->since_ticks > area->released_ticks
                               ? inheritance->since_ticks
                               : area->released_ticks;

    for (uint32_t depth = 0; depth < inheritance->depth; depth++) {
        const struct agent_inherited_phase *phase = &inheritance->phases[depth];
        int index =
            agent_tree_child(header, area, order_load(&area->innermost), phase->name, &phase->key);

        if (index < 0)
            return depth;
        agent_chain_open(area, index, phase->object, start_ticks);
    }
    return inheritance->depth;
}
