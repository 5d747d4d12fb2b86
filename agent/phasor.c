/* The calls of phasor.h and the end of a wrapped call, with the common case of each inline: a known
 * phase on a known thread. The other cases are tail calls, so that the common one saves few
 * registers. */
#include "phasor.h"

#include "chain.h"
#include "phasor_runtime.h"
#include "process.h"
#include "thread.h"
#include "ticks.h"
#include "tree.h"

#undef phasor_begin
#undef phasor_begin_on
#undef phasor_end

__attribute__((always_inline)) static inline bool begin_if_guessed(const char *name,
                                                                   uint64_t object)
{
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    uint32_t parent = order_load(&area->innermost);
    uint16_t *guess = agent_tree_guess(area, parent, name);
    uint32_t index = area->nodes[*guess].next_guess;

    if (unlikely(!name || !agent_tree_is_child(area, index, parent, name))) {
        agent_thread_leave(agent_thread.stamp);
        return false;
    }
    *guess = index;
    order_add_own(&area->nodes[index].calls, 1);
    agent_chain_open(area, index, object, ticks_counter());
    agent_thread_leave(agent_thread.stamp);
    return true;
}

__attribute__((always_inline)) static inline void begin(const char *name, uint64_t object)
{
    if (unlikely(!agent_thread_gate_is_open() || !begin_if_guessed(name, object)) &&
        !phasor_disabled_)
        agent_thread_begin(name, object);
}

void phasor_begin(const char *name)
{
    begin(name, 0);
}

void phasor_begin_on(const char *name, uintptr_t object)
{
    begin(name, object);
}

__attribute__((noinline)) static void end_long_phase(uint64_t now_ticks)
{
    const struct layout_header *header = order_load(&agent_process.header);

    agent_chain_close_and_log(header, agent_thread.area, now_ticks);
    agent_thread.brief_ticks = order_load(&header->brief_ticks);
    agent_thread_leave(agent_thread.stamp);
}

static void end_slowly(enum layout_origin origin)
{
    if (origin == LAYOUT_CALL)
        agent_thread_end_innermost(1U << LAYOUT_CALL, NULL);
    else if (!phasor_disabled_)
        agent_thread_end();
}

__attribute__((always_inline)) static inline void end(enum layout_origin origin)
{
    if (unlikely(!agent_thread_gate_is_open())) {
        end_slowly(origin);
        return;
    }
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    uint32_t index = order_load(&area->innermost);
    struct layout_node *node = &area->nodes[index];

    if (unlikely(index == LAYOUT_ROOT || node->key.origin != origin)) {
        agent_thread_leave(agent_thread.stamp);
        end_slowly(origin);
        return;
    }
    uint64_t now_ticks = ticks_counter();
    if (unlikely(now_ticks - order_load(&node->start_ticks) >= agent_thread.brief_ticks)) {
        end_long_phase(now_ticks);
        return;
    }
    agent_chain_stop(node, now_ticks);
    agent_chain_leave(area, node);
    agent_thread_leave(agent_thread.stamp);
}

void phasor_end(void)
{
    end(LAYOUT_USER);
}

void phasor_call_end(void)
{
    end(LAYOUT_CALL);
}
