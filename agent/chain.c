/* Logs the transitions of a thread's chain of phases in its ring. */
#include "chain.h"

#include "tree.h"

static void put_begin(struct layout_area *area, uint64_t position, uint32_t index)
{
    const struct layout_node *node = &area->nodes[index];
    uint64_t object = order_load(&node->object);

    position %= LAYOUT_RING_ENTRIES;
    order_store(&area->ring.ticks[position], order_load(&node->start_ticks));
    order_store(&area->ring.entries[position],
                index | LAYOUT_ENTRY_BEGIN | (object ? LAYOUT_ENTRY_OBJECT : 0));
    if (object)
        order_store(&area->ring.objects[position], object);
}

/* The begins that are still missing are all later than the ring's last entry, because that entry
 * was an end that logged every begin before it. */
static void log_end(struct layout_area *area, uint32_t index, uint64_t now_ticks)
{
    const struct layout_node *node = &area->nodes[index];
    uint64_t first = order_load(&area->entry_count);
    uint64_t last = first + node->depth - area->logged_depth;

    order_before_overwrite();
    for (uint64_t position = last; position > first; index = area->nodes[index].parent)
        put_begin(area, --position, index);
    order_store(&area->ring.ticks[last % LAYOUT_RING_ENTRIES], now_ticks);
    order_store(&area->ring.entries[last % LAYOUT_RING_ENTRIES], node->parent);
    order_publish(&area->entry_count, last + 1);
    area->logged_depth = node->depth - 1;
}

void agent_chain_close_and_log(const struct layout_header *header, struct layout_area *area,
                               uint64_t now_ticks)
{
    uint32_t index = order_load(&area->innermost);
    struct layout_node *node = &area->nodes[index];
    uint64_t start_ticks = order_load(&node->start_ticks);
    bool watched = order_load(&header->announced) || order_load(&header->wanted_since_ticks);

    /* Two CPUs' counters may differ by a few ticks. */
    if (now_ticks < start_ticks)
        now_ticks = start_ticks;
    /* The timer stops first, since the ring's pages may have to be faulted in. The node stays
     * innermost until its end is logged, so that a reader always finds it in one or the other. */
    agent_chain_stop(node, now_ticks);
    if (area->logged_depth == node->depth ||
        (watched && now_ticks - start_ticks >= order_load(&header->brief_ticks)))
        log_end(area, index, now_ticks);
    agent_chain_leave(area, node);
}

uint32_t agent_chain_take_out(struct layout_header *header, struct layout_area *area,
                              uint32_t index, uint64_t now_ticks)
{
    uint16_t inside[LAYOUT_DEPTH];
    uint32_t count = 0, lost = 0;

    while (order_load(&area->innermost) != index) {
        inside[count++] = order_load(&area->innermost);
        agent_chain_close_and_log(header, area, now_ticks);
    }
    agent_chain_close_and_log(header, area, now_ticks);
    while (count > 0) {
        const struct layout_node *old = &area->nodes[inside[--count]];
        int again = lost ? -1
                         : agent_tree_child(header, area, order_load(&area->innermost),
                                            area->names + old->name_offset, &old->key);

        if (again >= 0)
            agent_chain_open(area, again, order_load(&old->object), now_ticks);
        else
            lost += old->key.origin == LAYOUT_USER;
    }
    return lost;
}
