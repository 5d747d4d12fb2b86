/* Tells the program's calls from those that a runtime makes for itself. */
#pragma once

#include "../interpose/entry.h"

#pragma GCC visibility push(hidden)

enum caller {
    CALLER_PROGRAM,
    CALLER_HOST,    /* a runtime whose threads may run the program's code, or an allocator */
    CALLER_SERVICE, /* one whose threads are its own too */
};

#define CALLERS_PAGE_BYTES 4096
#define CALLERS_PAGES 1024

/* Each is the address of a page of code, plus its enum caller. */
extern _Atomic uintptr_t callers_pages[CALLERS_PAGES];
extern __thread bool callers_thread_is_service __attribute__((tls_model("initial-exec")));

__attribute__((cold)) enum caller callers_look_up(uintptr_t page);

static inline enum caller callers_at(const void *site)
{
    uintptr_t page = (uintptr_t)site / CALLERS_PAGE_BYTES * CALLERS_PAGE_BYTES;
    uintptr_t known = order_load(&callers_pages[page / CALLERS_PAGE_BYTES % CALLERS_PAGES]) - page;

    return known <= CALLER_SERVICE ? (enum caller)known : callers_look_up(page);
}

static inline bool callers_is_program(const void *site)
{
    return !phasor_disabled_ && !callers_thread_is_service && callers_at(site) == CALLER_PROGRAM;
}

#pragma GCC visibility pop
