/* The public calls, with the common case of each inline: a known phase on a known thread. */
#include "phasor.h"

#include "chain.h"
#include "process.h"
#include "thread.h"
#include "ticks.h"
#include "tree.h"

#undef phasor_begin
#undef phasor_begin_on
#undef phasor_end

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

__attribute__((always_inline)) static inline bool begin_if_guessed(const char *name,
                                                                   uint64_t object, uint64_t gate)
{
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    uint32_t parent = order_load(&area->innermost);
    uint16_t *guess = agent_tree_guess(area, parent, name);
    uint32_t index = area->nodes[*guess].next_guess;
    bool guessed = name && agent_tree_is_child(area, index, parent, name);

    if (likely(guessed)) {
        *guess = index;
        order_add_own(&area->nodes[index].calls, 1);
        agent_chain_open(area, index, object, ticks_counter());
    }
    agent_thread_leave(gate);
    return guessed;
}

__attribute__((always_inline)) static inline void begin(const char *name, uint64_t object)
{
    if (unlikely(phasor_disabled_))
        return;
    uint64_t gate = order_load(&agent_thread.gate);

    if (unlikely(gate != order_load(&agent_process.stamp) || !begin_if_guessed(name, object, gate)))
        agent_thread_begin(name, object, &agent_user_key, 0);
}

void phasor_begin(const char *name)
{
    begin(name, 0);
}

void phasor_begin_on(const char *name, uintptr_t object)
{
    begin(name, object);
}

void phasor_end(void)
{
    if (unlikely(phasor_disabled_))
        return;
    uint64_t gate = order_load(&agent_thread.gate);

    if (unlikely(gate != order_load(&agent_process.stamp) ||
                 order_load(&agent_thread.area->innermost) == LAYOUT_ROOT)) {
        agent_thread_end();
        return;
    }
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    struct layout_node *node = &area->nodes[order_load(&area->innermost)];
    uint64_t now_ticks = ticks_counter();

    if (unlikely(now_ticks - order_load(&node->start_ticks) >= agent_thread.brief_ticks)) {
        const struct layout_header *header = order_load(&agent_process.header);

        agent_chain_close_and_log(header, area, now_ticks);
        agent_thread.brief_ticks = order_load(&header->brief_ticks);
    } else {
        agent_chain_stop(node, now_ticks);
        agent_chain_leave(area, node);
    }
    agent_thread_leave(gate);
}
