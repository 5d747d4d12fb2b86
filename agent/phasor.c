/* The calls of phasor.h and the ends of calls and spans, with the common case of each inline: a
 * known phase on a known thread. The other cases are tail calls, so that the common one saves few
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

static bool end_slowly(enum layout_origin origin, uintptr_t object)
{
    if (origin == LAYOUT_CALL)
        return agent_thread_end_innermost(1U << LAYOUT_CALL, NULL);
    /* A thread that has begun nothing, and has inherited nothing, needs no memory to say so. */
    if (origin == LAYOUT_SPAN)
        return (agent_thread_area() || agent_thread.inheritance) &&
               agent_thread_end_innermost(1U << LAYOUT_SPAN | 1U << LAYOUT_ANNOTATION, &object);
    if (!phasor_disabled_)
        agent_thread_end();
    return true;
}

/* Only a span is ended by its object. */
__attribute__((always_inline)) static inline bool end(enum layout_origin origin, uintptr_t object)
{
    if (unlikely(!agent_thread_gate_is_open()))
        return end_slowly(origin, object);
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    uint32_t index = order_load(&area->innermost);
    struct layout_node *node = &area->nodes[index];

    if (unlikely(index == LAYOUT_ROOT || node->key.origin != origin ||
                 (origin == LAYOUT_SPAN && order_load(&node->object) != object))) {
        agent_thread_leave(agent_thread.stamp);
        return end_slowly(origin, object);
    }
    uint64_t now_ticks = ticks_counter();
    if (unlikely(now_ticks - order_load(&node->start_ticks) >= agent_thread.brief_ticks)) {
        end_long_phase(now_ticks);
        return true;
    }
    agent_chain_stop(node, now_ticks);
    agent_chain_leave(area, node);
    agent_thread_leave(agent_thread.stamp);
    return true;
}

void phasor_end(void)
{
    end(LAYOUT_USER, 0);
}

void phasor_call_end(void)
{
    end(LAYOUT_CALL, 0);
}

bool phasor_span_end(uintptr_t object)
{
    return end(LAYOUT_SPAN, object);
}
