/* Keeps the locks that a thread holds, and their lock_wait and lock_hold phases. */
#include "holds.h"

#include <pthread.h>

#define MOST_HOLDS 16
#define RELEASE_SLOTS 4093

const char holds_wait_name[] = "lock_wait";
static const char hold_name[] = "lock_hold";

struct hold {
    uintptr_t lock;
    const void *site;
    uint32_t depth;
    uint32_t releases; /* of its slot, when it began */
};

static __thread struct {
    bool is_busy; /* a call now comes from a signal handler, whose locks are left out */
    unsigned count;
    struct hold holds[MOST_HOLDS];
} self __attribute__((tls_model("initial-exec")));

/* Releases by a thread other than the holder. Most programs never write here. */
static struct release {
    _Atomic uintptr_t last_lock;
    _Atomic uint32_t count;
} releases[RELEASE_SLOTS];

static struct release *release_slot(uintptr_t lock)
{
    return &releases[(uint32_t)(lock >> 2) % RELEASE_SLOTS];
}

/* After several releases in one slot it cannot tell, and ending early is the smaller error. */
static bool was_released(const struct hold *hold)
{
    struct release *slot = release_slot(hold->lock);
    uint32_t since = order_observe(&slot->count) - hold->releases;

    return since > 1 || (since == 1 && order_load(&slot->last_lock) == hold->lock);
}

static inline void drop(struct hold *hold)
{
    struct hold *last = &self.holds[--self.count];

    phasor_span_end(hold->lock);
    if (hold != last)
        *hold = *last;
}

static inline bool enter(void)
{
    if (self.is_busy)
        return false;
    self.is_busy = true;
    order_for_signals();
    for (unsigned i = self.count; i-- > 0;) {
        if (was_released(&self.holds[i]))
            drop(&self.holds[i]);
    }
    return true;
}

static inline void leave(void)
{
    order_for_signals();
    self.is_busy = false;
}

static inline struct hold *find(const volatile void *lock)
{
    for (unsigned i = self.count; i-- > 0;) {
        if (self.holds[i].lock == (uintptr_t)lock)
            return &self.holds[i];
    }
    return NULL;
}

static inline void add(uintptr_t lock, const void *site)
{
    self.holds[self.count++] =
        (struct hold){ lock, site, 1, order_load(&release_slot(lock)->count) };
}

void holds_begin(const volatile void *lock, const void *site)
{
    if (!enter())
        return;
    struct hold *hold = find(lock);

    if (hold) {
        hold->depth++;
    } else if (self.count < MOST_HOLDS) {
        add((uintptr_t)lock, site);
        phasor_span_begin(hold_name, site, (uintptr_t)lock);
    } else {
        phasor_span_count(hold_name, site);
    }
    leave();
}

bool holds_end(const volatile void *lock)
{
    if (!enter())
        return true;
    struct hold *hold = find(lock);

    if (hold && --hold->depth == 0)
        drop(hold);
    leave();
    return hold;
}

void holds_end_elsewhere(const volatile void *lock)
{
    struct release *slot = release_slot((uintptr_t)lock);

    order_store(&slot->last_lock, (uintptr_t)lock);
    order_add_shared(&slot->count, 1);
}

const void *holds_pause(const volatile void *lock)
{
    if (!enter())
        return NULL;
    struct hold *hold = find(lock);
    /* A recursive mutex that was taken twice stays locked during the wait. */
    const void *site = hold && hold->depth == 1 ? hold->site : NULL;

    if (site)
        drop(hold);
    leave();
    return site;
}

void holds_resume(const volatile void *lock, const void *site)
{
    if (!site || !enter())
        return;
    if (self.count < MOST_HOLDS) {
        add((uintptr_t)lock, site);
        phasor_span_resume(hold_name, site, (uintptr_t)lock);
    }
    leave();
}

/* A child often initialises the locks that it inherits again, instead of releasing them. */
static void after_fork_in_child(void)
{
    if (!enter())
        return;
    while (self.count > 0)
        drop(&self.holds[self.count - 1]);
    leave();
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
