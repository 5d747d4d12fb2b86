/* Every memory order that the agent and its readers use. The arguments point to _Atomic words. */
#pragma once

#include <stdatomic.h>

/* Pairs with order_observe(): whoever sees this value sees the accesses before it. */
#define order_publish(word, value) atomic_store_explicit(word, value, memory_order_release)
#define order_observe(word) atomic_load_explicit(word, memory_order_acquire)

/* One whole access that orders nothing. */
#define order_store(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define order_load(word) atomic_load_explicit(word, memory_order_relaxed)

/* Adds to a word that only this thread writes, without a locked instruction. */
#define order_add_own(word, amount) order_store(word, order_load(word) + (amount))

/* For words that several threads write. Each both observes and publishes. */
#define order_add_shared(word, amount) atomic_fetch_add_explicit(word, amount, memory_order_acq_rel)
#define order_take(word) atomic_exchange_explicit(word, 0, memory_order_acq_rel)
#define order_replace(word, expected, value)                                                       \
    atomic_compare_exchange_strong_explicit(word, expected, value, memory_order_acq_rel,           \
                                            memory_order_acquire)

/* Pairs with order_after_copy(): a reader that copied anything written after this fence then sees
 * the count that was published before it, and so knows that its copy may be torn. */
static inline void order_before_overwrite(void)
{
    atomic_thread_fence(memory_order_release);
}

static inline void order_after_copy(void)
{
    atomic_thread_fence(memory_order_acquire);
}

/* Keeps accesses in program order, as a signal handler on this thread sees them. */
static inline void order_for_signals(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
