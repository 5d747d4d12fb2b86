/* The calls of phasor_runtime.h, apart from the ends, which phasor.c has, and those of team.c. */
#include "phasor_runtime.h"

#include <errno.h>

#include "chain.h"
#include "process.h"
#include "thread.h"
#include "ticks.h"
#include "tree.h"

static inline bool is_in_call(const struct layout_area *area)
{
    return area->nodes[order_load(&area->innermost)].key.origin == LAYOUT_CALL;
}

static inline struct layout_key key_of(const void *site, int32_t peer, int64_t bytes,
                                       enum layout_origin origin)
{
    return (struct layout_key){ (uintptr_t)site, peer < 0 ? -1 : peer, layout_size_class(bytes),
                                origin };
}

/* The child that was last begun with this very literal and key, or LAYOUT_ROOT. */
static inline uint32_t guess_child(struct layout_area *area, const char *name,
                                   struct layout_key key)
{
    uint32_t parent = order_load(&area->innermost);
    uint32_t index = *agent_tree_keyed_guess(area, parent, name, key);
    const struct layout_node *node = &area->nodes[index];

    return node->literal == name && node->parent == parent &&
                   memcmp(&node->key, &key, sizeof key) == 0
               ? index
               : LAYOUT_ROOT;
}

/* Counts the loss, and returns LAYOUT_ROOT, if there is no room. */
static uint32_t find_child(struct layout_area *area, const char *name, struct layout_key key)
{
    struct layout_header *header = order_load(&agent_process.header);
    uint32_t parent = order_load(&area->innermost);
    int index =
        (int)guess_child(area, name, key) ?: agent_tree_child(header, area, parent, name, &key);

    if (index < 0 && key.peer >= 0) {
        agent_process_count_loss(LAYOUT_LOSS_PEER);
        key.peer = -1;
        index = agent_tree_child(header, area, parent, name, &key);
    }
    if (index < 0) {
        agent_process_count_loss(agent_tree_loss(index));
        return LAYOUT_ROOT;
    }
    if (key.origin != LAYOUT_ANNOTATION) {
        area->nodes[index].literal = name;
        *agent_tree_keyed_guess(area, parent, name, key) = index;
    }
    return index;
}

static inline void count(struct layout_node *node, uint64_t calls, int64_t bytes)
{
    order_add_own(&node->calls, calls);
    if (bytes > 0)
        order_add_own(&node->bytes, bytes);
}

/* Unlike the program's own phases, one that is lost needs no end. */
__attribute__((noinline)) static bool begin_slowly(const char *name, struct layout_key key,
                                                   uint64_t object, uint64_t calls, int64_t bytes)
{
    struct agent_thread *self = phasor_disabled_ ? NULL : agent_thread_hold(true);
    uint32_t index = LAYOUT_ROOT;

    if (!self)
        return false;
    if (!self->area || self->lost_depth)
        agent_process_count_loss(self->area ? self->loss : LAYOUT_LOSS_NO_THREAD);
    else if (key.origin == LAYOUT_ANNOTATION || !is_in_call(self->area))
        index = find_child(self->area, name, key);
    if (index != LAYOUT_ROOT) {
        count(&self->area->nodes[index], calls, bytes);
        agent_chain_open(self->area, index, object, agent_thread_now_ticks());
    }
    agent_thread_let_go(self);
    return index != LAYOUT_ROOT;
}

__attribute__((always_inline)) static inline bool
begin(const char *name, struct layout_key key, uint64_t object, uint64_t calls, int64_t bytes)
{
    if (unlikely(!agent_thread_gate_is_open()))
        return begin_slowly(name, key, object, calls, bytes);
    agent_thread_enter();
    struct layout_area *area = agent_thread.area;
    /* Nothing is ever begun under a call, so nothing is guessed there. */
    uint32_t index = guess_child(area, name, key);

    if (unlikely(index == LAYOUT_ROOT)) {
        agent_thread_leave(agent_thread.stamp);
        return !is_in_call(area) && begin_slowly(name, key, object, calls, bytes);
    }
    count(&area->nodes[index], calls, bytes);
    agent_chain_open(area, index, object, ticks_counter());
    agent_thread_leave(agent_thread.stamp);
    return true;
}

bool phasor_call_begin(const char *name, const void *site, uintptr_t object, int32_t peer,
                       int64_t bytes)
{
    return begin(name, key_of(site, peer, bytes, LAYOUT_CALL), object, 1, bytes);
}

void phasor_call_message(int32_t peer, int64_t bytes)
{
    struct agent_thread *self = agent_thread_hold(false);

    if (!self)
        return;
    if (self->area && is_in_call(self->area)) {
        const struct layout_node *call = &self->area->nodes[order_load(&self->area->innermost)];
        uint32_t index =
            find_child(self->area, "message",
                       key_of((const void *)call->key.site, peer, bytes, LAYOUT_MESSAGE));

        if (index != LAYOUT_ROOT)
            count(&self->area->nodes[index], 1, bytes);
    }
    agent_thread_let_go(self);
}

bool phasor_call_is_open(void)
{
    const struct layout_area *area = agent_thread_area();

    return area && is_in_call(area);
}

void phasor_span_begin(const char *name, const void *site, uintptr_t object)
{
    begin(name, key_of(site, PHASOR_NO_PEER, PHASOR_NO_MESSAGE, LAYOUT_SPAN), object, 1, 0);
}

void phasor_span_resume(const char *name, const void *site, uintptr_t object)
{
    begin(name, key_of(site, PHASOR_NO_PEER, PHASOR_NO_MESSAGE, LAYOUT_SPAN), object, 0, 0);
}

__attribute__((noinline)) static void count_slowly(const char *name, struct layout_key key)
{
    if (begin_slowly(name, key, 0, 1, 0))
        agent_thread_end_innermost(1U << LAYOUT_SPAN, NULL);
}

void phasor_span_count(const char *name, const void *site)
{
    struct layout_key key = key_of(site, PHASOR_NO_PEER, PHASOR_NO_MESSAGE, LAYOUT_SPAN);
    uint32_t index = LAYOUT_ROOT;

    if (agent_thread_gate_is_open()) {
        agent_thread_enter();
        index = guess_child(agent_thread.area, name, key);
        if (index != LAYOUT_ROOT)
            count(&agent_thread.area->nodes[index], 1, 0);
        agent_thread_leave(agent_thread.stamp);
    }
    if (unlikely(index == LAYOUT_ROOT) && !phasor_call_is_open())
        count_slowly(name, key);
}

static const struct layout_key annotation_key = { .peer = -1, .origin = LAYOUT_ANNOTATION };

void phasor_span_begin_named(const char *name, uintptr_t object)
{
    begin_slowly(name, annotation_key, object, 1, 0);
}

void phasor_span_resume_named(const char *name, uintptr_t object)
{
    begin_slowly(name, annotation_key, object, 0, 0);
}

struct phasor_context phasor_context_get(void)
{
    const struct layout_area *area = agent_thread_area();

    return (struct phasor_context){ area, area ? order_load(&area->innermost) : LAYOUT_ROOT };
}

/* What is read here of the other thread's nodes never changes. */
void phasor_context_join(struct phasor_context context, uintptr_t object)
{
    const struct layout_area *area = context.area;
    uint16_t named[LAYOUT_DEPTH];
    size_t depth = 0;

    for (uint32_t index = context.node; index != LAYOUT_ROOT; index = area->nodes[index].parent) {
        if (layout_is_named_by_program(area->nodes[index].key.origin))
            named[depth++] = index;
    }
    while (depth > 0)
        begin_slowly(area->names + area->nodes[named[--depth]].name_offset, annotation_key, object,
                     0, 0);
}

void phasor_context_leave(uintptr_t object)
{
    while (phasor_span_end(object))
        continue;
}

void phasor_notify(enum phasor_notice notice)
{
    int saved_errno = errno;

    if (notice < PHASOR_NOTICES && agent_process_memory())
        agent_process_count_loss(LAYOUT_LOSS_NOTICES + notice);
    errno = saved_errno;
}

_Static_assert(LAYOUT_LOSS_NOTICES + PHASOR_NOTICES == LAYOUT_LOSSES, "each notice has a count");
