/* One thread's state, and every begin and end that is not the common case. */
#pragma once

#include "layout.h"
#include "order.h"
#include "process.h"

#pragma GCC visibility push(hidden)

/* Values of the gate that no stamp has. */
#define AGENT_GATE_SHUT 1
#define AGENT_GATE_BUSY 3 /* inside the agent: a call now comes from a signal handler */

struct agent_thread {
    /* Equals agent_process.stamp only while the fast path may run, so that one comparison rules
     * out first use, a fork, a signal handler, a lost phase and the slow clock. */
    _Atomic uint64_t gate;
    struct layout_area *area; /* or NULL */
    uint64_t brief_ticks;

    uint64_t stamp;           /* of the memory that area and slot are in */
    struct layout_slot *slot; /* still set after its release */
    struct agent_inheritance *inheritance;
    uint64_t stamp_before_fork;
    uint64_t team_object;
    /* Open phases that have no node. Those inside them get none either, so ends pair up. */
    uint64_t lost_depth;
    uint16_t retry_countdown;
    uint8_t failures;
    uint8_t loss; /* why the outermost of them has no node */
    bool exit_deferred;
};

/* The other models call into the loader, which is slower, and allocates in a signal handler. */
extern __thread struct agent_thread agent_thread __attribute__((tls_model("initial-exec")));

#define unlikely(condition) __builtin_expect(!!(condition), 0)

static inline bool agent_thread_gate_is_open(void)
{
    return order_load(&agent_thread.gate) == order_load(&agent_process.stamp);
}

static inline void agent_thread_enter(void)
{
    order_store(&agent_thread.gate, AGENT_GATE_BUSY);
    order_for_signals();
}

static inline void agent_thread_leave(uint64_t gate)
{
    order_for_signals();
    order_store(&agent_thread.gate, gate);
}

/* NULL unless the thread has one in this process's memory. */
static inline struct layout_area *agent_thread_area(void)
{
    return agent_thread.stamp == order_load(&agent_process.stamp) ? agent_thread.area : NULL;
}

/* Enters the agent whatever the gate says, and sets up what is missing. Returns NULL in a signal
 * handler that interrupted the agent. Otherwise agent_thread_let_go() must follow. */
struct agent_thread *agent_thread_hold(bool needs_area);
void agent_thread_let_go(struct agent_thread *self);
/* While the thread has an area. */
uint64_t agent_thread_now_ticks(void);

/* For the program's own phases. */
void agent_thread_begin(const char *name, uint64_t object);
void agent_thread_end(void);

/* Ends the innermost phase whose origin has its bit set, and that is about the object unless that
 * is NULL. Returns whether there was one. */
bool agent_thread_end_innermost(unsigned origins, const uintptr_t *object);

/* See phasor_team_leave(). */
void agent_thread_leave_team(void);

#pragma GCC visibility pop
