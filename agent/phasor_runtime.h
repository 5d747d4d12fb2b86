/* What phasor's wrappers and tool libraries call in libphasor. Programs use phasor.h instead.
 *
 * A name must be a literal in a library that is never unloaded, unless it says otherwise. A site is
 * a return address in the program, or NULL. As in phasor.h, nothing here waits or changes errno. */
#ifndef PHASOR_RUNTIME_H
#define PHASOR_RUNTIME_H

#include <stdbool.h>

#include "phasor.h"

#define PHASOR_NO_PEER (-1)
#define PHASOR_NO_MESSAGE (-1)

/* Begins a call into a runtime, about an object or 0, which moves that many bytes to or from a
 * peer. Returns true if phasor_call_end() must follow. Inside a call, the runtime's own calls and
 * spans are not recorded. */
PHASOR_API_ bool phasor_call_begin(const char *name, const void *site, uintptr_t object,
                                   int32_t peer, int64_t bytes);
PHASOR_API_ void phasor_call_end(void);
/* For a call that sends several messages, and so began with none: one of them. */
PHASOR_API_ void phasor_call_message(int32_t peer, int64_t bytes);
/* Whether a call that began now would be the runtime's own. */
PHASOR_API_ bool phasor_call_is_open(void);

/* Begins a span: a phase in which the program's own code runs, such as a parallel region, a task or
 * the holding of a lock. Spans end in any order, among themselves and the program's phases. */
PHASOR_API_ void phasor_span_begin(const char *name, const void *site, uintptr_t object);
/* The same without counting a call, for one that was paused, on this thread or another. */
PHASOR_API_ void phasor_span_resume(const char *name, const void *site, uintptr_t object);
/* Counts a call of a span that took no time. */
PHASOR_API_ void phasor_span_count(const char *name, const void *site);
/* A span that the program named, through another tool's annotations. The name is copied. */
PHASOR_API_ void phasor_span_begin_named(const char *name, uintptr_t object);
PHASOR_API_ void phasor_span_resume_named(const char *name, uintptr_t object);
/* Ends this thread's innermost span about that object. Returns whether there was one. */
PHASOR_API_ bool phasor_span_end(uintptr_t object);

/* The phases that the program has named and has open on one thread. */
struct phasor_context {
    const void *area;
    uint32_t node;
};

PHASOR_API_ struct phasor_context phasor_context_get(void);
/* Opens another thread's phases on this one, without counting calls, as spans about the object. */
PHASOR_API_ void phasor_context_join(struct phasor_context context, uintptr_t object);
/* Ends every span about the object. */
PHASOR_API_ void phasor_context_leave(uintptr_t object);

/* A worker that sleeps between parallel regions lets the region's starter end its spans. */
struct phasor_worker;

/* On the worker, once it has joined with that object. May return NULL. */
PHASOR_API_ struct phasor_worker *phasor_team_enlist(uintptr_t object);
/* On the starter, when the region is over. The workers may have exited, and may be NULL. */
PHASOR_API_ void phasor_team_dismiss(struct phasor_worker *const *workers, unsigned count,
                                     uintptr_t object);
PHASOR_API_ bool phasor_team_is_dismissed(void);
/* On the worker, before anything else: ends what it joined and its spans, as of its dismissal. */
PHASOR_API_ void phasor_team_leave(void);

/* What wrappers can tell a collector, which counts it for the process and explains it. */
enum phasor_notice {
    PHASOR_UNWRAPPED_MPI,   /* it uses an MPI that no installed wrappers fit */
    PHASOR_UNWRAPPED_SHMEM, /* the same for OpenSHMEM */
    PHASOR_NOTICES
};

PHASOR_API_ void phasor_notify(enum phasor_notice notice);

#endif
