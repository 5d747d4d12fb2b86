/* Keeps the locks that a thread holds, and their lock_wait and lock_hold phases. */
#pragma once

#include <stdbool.h>

#include "entry.h"

#pragma GCC visibility push(hidden)

extern const char holds_wait_name[];

static inline void holds_begin_wait(const volatile void *lock, const void *site)
{
    phasor_span_begin(holds_wait_name, site, (uintptr_t)lock);
}

static inline void holds_end_wait(const volatile void *lock)
{
    phasor_span_end((uintptr_t)lock);
}

/* After taking a lock. Taking it again only deepens the hold. */
void holds_begin(const volatile void *lock, const void *site);
/* Before releasing it. Returns false if this thread is not known to hold it. */
bool holds_end(const volatile void *lock);
/* Before releasing one that another thread took. Only that thread can end its phase, and it does
 * when it next takes or releases a lock. */
void holds_end_elsewhere(const volatile void *lock);

/* For a wait that gives the lock up meanwhile. Returns the site to resume with, or NULL. */
const void *holds_pause(const volatile void *lock);
void holds_resume(const volatile void *lock, const void *site);

#pragma GCC visibility pop
