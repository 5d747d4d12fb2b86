/* Opens and closes the nodes of a thread's chain of phases. */
#pragma once

#include "layout.h"
#include "order.h"

/* Opens a child of the innermost node. The caller counts the call. */
static inline void agent_chain_open(struct layout_area *area, uint32_t index, uint64_t object,
                                    uint64_t now_ticks)
{
    struct layout_node *node = &area->nodes[index];

    order_store(&node->object, object);
    order_store(&node->start_ticks, now_ticks);
    order_publish(&node->timer, order_load(&node->timer) - layout_timer_step(now_ticks));
    order_publish(&area->innermost, index);
}

/* These two together close the innermost node, with no trace in the ring. */
static inline void agent_chain_stop(struct layout_node *node, uint64_t now_ticks)
{
    order_publish(&node->timer, order_load(&node->timer) + layout_timer_step(now_ticks));
}

static inline void agent_chain_leave(struct layout_area *area, const struct layout_node *node)
{
    order_publish(&area->innermost, node->parent);
}

/* Closes the innermost node, and logs that if a collector is known and the phase was not brief. */
__attribute__((visibility("hidden"))) void
agent_chain_close_and_log(const struct layout_header *header, struct layout_area *area,
                          uint64_t now_ticks);

/* Closes an open node, and opens those inside it again under its parent. Returns how many of the
 * program's own phases found no room there. */
__attribute__((visibility("hidden"))) uint32_t agent_chain_take_out(struct layout_header *header,
                                                                    struct layout_area *area,
                                                                    uint32_t index,
                                                                    uint64_t now_ticks);
