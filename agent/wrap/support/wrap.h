/* What every generated wrapper is made of. */
#pragma once

#include "order.h"
#include "phasor_runtime.h"

#define WRAP_PUBLIC __attribute__((visibility("default")))
#define WRAP_HIDDEN __attribute__((visibility("hidden")))
#define WRAP_INLINE __attribute__((always_inline)) static inline

struct wrap_message {
    int32_t peer;
    int64_t bytes;
};

WRAP_INLINE struct wrap_message wrap_no_message(void)
{
    return (struct wrap_message){ PHASOR_NO_PEER, PHASOR_NO_MESSAGE };
}

/* Negative bytes stand for arguments that the runtime will refuse. */
WRAP_INLINE struct wrap_message wrap_message(int32_t peer, int64_t bytes)
{
    return bytes < 0 ? wrap_no_message() : (struct wrap_message){ peer, bytes };
}

WRAP_INLINE int64_t wrap_product(int64_t left, int64_t right)
{
    int64_t product;

    return (left | right) < 0 || __builtin_mul_overflow(left, right, &product) ? -1 : product;
}

#define WRAP_BEGIN(name, object, peer, bytes)                                                      \
    phasor_call_begin(name, __builtin_return_address(0), (uintptr_t)(object), peer, bytes)

#define WRAP_ALIAS(other, target)                                                                  \
    WRAP_PUBLIC __typeof__(target)(other) __attribute__((alias(#target)))

/* A slot holds the real function. A static link fills them all, and so needs no wrap_find(). */
typedef void *_Atomic wrap_slot;
#define WRAP_SLOT(symbol) WRAP_HIDDEN wrap_slot wrap_slot_##symbol
#define WRAP_REAL(symbol)                                                                          \
    (order_load(&wrap_slot_##symbol) ?: wrap_find(&wrap_slot_##symbol, #symbol))

/* An ELF note with one wrapped symbol, which outlives stripping. It tells the preloaded library
 * that the program counts this runtime's calls itself. */
#define WRAP_NOTE(symbol)                                                                          \
    __asm__(".pushsection .note.phasor, \"a\", %note\n.balign 4\n.long 7, 2f - 1f, 1\n"            \
            ".asciz \"phasor\"\n.balign 4\n1: .asciz \"" #symbol "\"\n2: .balign 4\n.popsection")

__attribute__((weak, cold)) WRAP_HIDDEN void *wrap_find(wrap_slot *slot, const char *symbol);

enum wrap_owner {
    WRAP_UNKNOWN,
    WRAP_OURS,
    WRAP_TAKEN
};

/* Whether the program's calls to the MPI_ twin of this PMPI_ symbol go to another profiler. */
#define WRAP_IS_TAKEN(symbol)                                                                      \
    ({                                                                                             \
        static _Atomic enum wrap_owner owner;                                                      \
        (order_load(&owner) ?: wrap_find_owner(&owner, #symbol)) == WRAP_TAKEN;                    \
    })

__attribute__((cold)) WRAP_HIDDEN enum wrap_owner wrap_find_owner(_Atomic enum wrap_owner *owner,
                                                                  const char *symbol);
