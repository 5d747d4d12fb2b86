/* Follows a thread from its first phase, through forks, to its exit. */
#include "thread.h"

#include <errno.h>
#include <pthread.h>
#include <sys/param.h>

#include "chain.h"
#include "inheritance.h"
#include "process.h"
#include "slot.h"
#include "ticks.h"
#include "tree.h"

#define MOST_DOUBLINGS 16

__thread struct agent_thread agent_thread = { .gate = AGENT_GATE_SHUT };

static const struct layout_key user_key = { .peer = -1, .origin = LAYOUT_USER };

static pthread_key_t exit_key;
static _Atomic bool has_exit_key;

/* Valid while the thread has an area. */
static struct layout_header *own_header(void)
{
    return order_load(&agent_process.header);
}

uint64_t agent_thread_now_ticks(void)
{
    return ticks_now(own_header()->ticks_source);
}

static bool in_phase(const struct agent_thread *self)
{
    return self->area && order_load(&self->area->innermost) != LAYOUT_ROOT;
}

/* Returns NULL in a signal handler that interrupted the agent, whose state is then half updated. */
static struct agent_thread *enter(void)
{
    struct agent_thread *self = &agent_thread;

    if (order_load(&self->gate) == AGENT_GATE_BUSY)
        return NULL;
    agent_thread_enter();
    /* In a forked child these point into the parent's memory, which is not mapped. */
    if (self->stamp != order_load(&agent_process.stamp)) {
        self->area = NULL;
        self->slot = NULL;
    }
    return self;
}

void agent_thread_let_go(struct agent_thread *self)
{
    bool fast = self->area && self->lost_depth == 0 && own_header()->ticks_source == TICKS_COUNTER;

    if (fast)
        self->brief_ticks = order_load(&own_header()->brief_ticks);
    agent_thread_leave(fast ? self->stamp : AGENT_GATE_SHUT);
}

static void lose_phases(struct agent_thread *self, enum layout_loss loss, uint64_t count)
{
    if (self->lost_depth == 0)
        self->loss = loss;
    self->lost_depth += count;
}

/* Failing takes system calls, so each failure doubles the number of calls until the next try. */
static bool may_try(struct agent_thread *self)
{
    if (self->retry_countdown > 0) {
        self->retry_countdown--;
        return false;
    }
    return true;
}

static void note_failure(struct agent_thread *self)
{
    self->retry_countdown = (1U << self->failures) - 1;
    self->failures += self->failures < MOST_DOUBLINGS;
}

static void claim_area(struct agent_thread *self)
{
    struct layout_header *header = agent_process_memory();
    struct layout_slot *slot = NULL;

    if (header) {
        slot = agent_slot_claim(header, self->slot,
                                self->inheritance ? self->inheritance->since_ticks
                                                  : agent_thread_now_ticks());
    }
    if (!slot) {
        note_failure(self);
        return;
    }
    self->stamp = order_load(&agent_process.stamp);
    self->slot = slot;
    self->area = order_load(&slot->area);
    if (order_observe(&has_exit_key))
        pthread_setspecific(exit_key, self);
}

static void drop_inheritance(struct agent_thread *self)
{
    agent_inheritance_free(self->inheritance);
    self->inheritance = NULL;
}

/* The only place that makes system calls for a begin or an end. */
static void set_up(struct agent_thread *self, bool needs_area)
{
    int saved_errno = errno;

    if (may_try(self)) {
        if (needs_area || self->inheritance)
            claim_area(self);
        else if (!agent_process_memory())
            note_failure(self);
    }
    if (self->inheritance) {
        uint32_t reopened =
            self->area ? agent_inheritance_reopen(self->inheritance, own_header(), self->area) : 0;

        lose_phases(self, self->area ? LAYOUT_LOSS_TOO_MANY : LAYOUT_LOSS_NO_THREAD,
                    self->inheritance->depth - reopened);
        drop_inheritance(self);
    }
    errno = saved_errno;
}

static void lose_begin(struct agent_thread *self, enum layout_loss loss)
{
    lose_phases(self, loss, 1);
    agent_process_count_loss(self->loss);
}

struct agent_thread *agent_thread_hold(bool needs_area)
{
    struct agent_thread *self = enter();

    if (self && !self->area && (self->lost_depth == 0 || self->inheritance))
        set_up(self, needs_area);
    return self;
}

static void open_child(struct agent_thread *self, const char *name, uint64_t object)
{
    struct layout_area *area = self->area;
    uint32_t parent = order_load(&area->innermost);
    int index = agent_tree_child(own_header(), area, parent, name, &user_key);

    if (index < 0) {
        lose_begin(self, agent_tree_loss(index));
        return;
    }
    agent_tree_learn(area, agent_tree_guess(area, parent, name), index);
    order_add_own(&area->nodes[index].calls, 1);
    agent_chain_open(area, index, object, agent_thread_now_ticks());
}

void agent_thread_begin(const char *name, uint64_t object)
{
    struct agent_thread *self = agent_thread_hold(true);

    if (!self) {
        agent_process_count_loss(LAYOUT_LOSS_TOO_DEEP);
        return;
    }
    if (self->area && self->lost_depth == 0)
        open_child(self, name, object);
    else
        lose_begin(self, LAYOUT_LOSS_NO_THREAD);
    agent_thread_let_go(self);
}

static bool end_innermost(struct agent_thread *self, unsigned origins, const uintptr_t *object)
{
    struct layout_area *area = self->area;
    uint32_t index = area ? order_load(&area->innermost) : LAYOUT_ROOT;

    for (; index != LAYOUT_ROOT; index = area->nodes[index].parent) {
        const struct layout_node *node = &area->nodes[index];

        if (origins >> node->key.origin & 1 && (!object || order_load(&node->object) == *object)) {
            lose_phases(self, LAYOUT_LOSS_TOO_MANY,
                        agent_chain_take_out(own_header(), area, index, agent_thread_now_ticks()));
            return true;
        }
    }
    return false;
}

void agent_thread_end(void)
{
    struct agent_thread *self = agent_thread_hold(false);

    if (!self)
        return;
    if (self->lost_depth > 0)
        self->lost_depth--;
    else if (!end_innermost(self, 1U << LAYOUT_USER, NULL))
        agent_process_count_loss(LAYOUT_LOSS_UNMATCHED_END);
    agent_thread_let_go(self);
}

bool agent_thread_end_innermost(unsigned origins, const uintptr_t *object)
{
    struct agent_thread *self = agent_thread_hold(false);

    if (!self)
        return false;
    bool was_open = end_innermost(self, origins, object);

    agent_thread_let_go(self);
    return was_open;
}

/* A signal handler may have used phases since the dismissal, and the ring must stay in order. */
static uint64_t team_end_ticks(const struct layout_area *area)
{
    uint64_t idle_ticks = layout_idle_since_ticks(order_observe(&area->team));
    uint64_t count = order_load(&area->entry_count);
    uint64_t logged_ticks =
        count ? order_load(&area->ring.ticks[(count - 1) % LAYOUT_RING_ENTRIES]) : 0;
    uint64_t begun_ticks = order_load(&area->nodes[order_load(&area->innermost)].start_ticks);

    return idle_ticks == UINT64_MAX ? agent_thread_now_ticks()
                                    : MAX(idle_ticks, MAX(logged_ticks, begun_ticks));
}

static void leave_team(struct agent_thread *self)
{
    struct layout_area *area = self->area;

    if (!area || !order_load(&area->team))
        return;
    uint64_t end_ticks = team_end_ticks(area);

    for (uint32_t index = order_load(&area->innermost); index != LAYOUT_ROOT;
         index = area->nodes[index].parent) {
        const struct layout_node *node = &area->nodes[index];

        if (node->key.origin == LAYOUT_SPAN || (node->key.origin == LAYOUT_ANNOTATION &&
                                                order_load(&node->object) == self->team_object))
            lose_phases(self, LAYOUT_LOSS_TOO_MANY,
                        agent_chain_take_out(own_header(), area, index, end_ticks));
    }
    order_publish(&area->team, 0);
}

void agent_thread_leave_team(void)
{
    struct agent_thread *self = agent_thread_hold(false);

    if (!self)
        return;
    leave_team(self);
    agent_thread_let_go(self);
}

static void release_area(struct agent_thread *self)
{
    uint64_t exit_ticks = agent_thread_now_ticks();

    while (in_phase(self))
        agent_chain_close_and_log(own_header(), self->area, exit_ticks);
    agent_slot_release(own_header(), self->slot, exit_ticks);
    self->area = NULL;
    self->lost_depth = 0;
}

/* A later destructor that begins a phase claims the area again, and so brings this one back. */
static void on_thread_exit(void *unused)
{
    struct agent_thread *self = enter();

    if (!self)
        return;
    leave_team(self);
    if (in_phase(self) && !self->exit_deferred) {
        /* The program's own destructors get a round in which to end it. */
        self->exit_deferred = true;
        pthread_setspecific(exit_key, self);
    } else if (self->area) {
        release_area(self);
    }
    agent_thread_let_go(self);
}

/* The child cannot read the parent's memory, so the open phases are copied out first. */
static void before_fork(void)
{
    int saved_errno = errno;
    struct agent_thread *self = enter();

    agent_thread.stamp_before_fork = order_load(&agent_process.stamp);
    if (!self)
        return;
    if (in_phase(self))
        self->inheritance = agent_inheritance_new(self->area, own_header()->ticks_source);
    agent_thread_let_go(self);
    errno = saved_errno;
}

static void after_fork_in_parent(void)
{
    struct agent_thread *self = enter();

    if (!self)
        return;
    /* Without an area, it is what this process inherited and has not used yet. */
    if (self->area)
        drop_inheritance(self);
    agent_thread_let_go(self);
}

static void after_fork_in_child(void)
{
    /* An earlier handler may have begun a phase, and with it the child's own memory. */
    if (order_load(&agent_process.stamp) == agent_thread.stamp_before_fork)
        agent_process_forget();
    if (agent_thread.inheritance)
        agent_inheritance_restart(agent_thread.inheritance);
}

/* Neither call is safe in a signal handler, where the first phase may begin. The priority puts
 * this before the constructors of a program that links the agent statically. */
__attribute__((constructor(101))) static void on_load(void)
{
    order_publish(&has_exit_key, pthread_key_create(&exit_key, on_thread_exit) == 0);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* The shared library is never unloaded, but a plug-in that holds the static one may be. libc
 * drops the fork handlers by itself. */
__attribute__((destructor(101))) static void on_unload(void)
{
    if (order_take(&has_exit_key))
        pthread_key_delete(exit_key);
}
