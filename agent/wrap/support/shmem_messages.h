/* Bytes and peers of OpenSHMEM calls. It follows the slots, because its own questions go to the
 * real functions: there may be no pshmem_ ones. */
#pragma once

#include "shmem_headers.h"
#include "wrap.h"

/* A library may answer a question by calling itself, which must not count. */
static __thread volatile bool shmem_is_asked __attribute__((tls_model("initial-exec")));

#define WRAP_IS_OFF (phasor_disabled_ || shmem_is_asked)

#define SHMEM_ASK(name, ...)                                                                       \
    ({                                                                                             \
        shmem_is_asked = true;                                                                     \
        int answer = ((__typeof__(name) *)WRAP_REAL(name))(__VA_ARGS__);                           \
        shmem_is_asked = false;                                                                    \
        answer;                                                                                    \
    })

WRAP_INLINE struct wrap_message shmem_moved(int64_t count, int64_t element_bytes, int pe)
{
    return wrap_message(pe, wrap_product(count, element_bytes));
}

WRAP_INLINE struct wrap_message shmem_given(int64_t count, int64_t element_bytes)
{
    return shmem_moved(count, element_bytes, PHASOR_NO_PEER);
}

WRAP_INLINE struct wrap_message shmem_broadcast_from(int64_t count, int64_t element_bytes,
                                                     bool is_root)
{
    return is_root ? shmem_given(count, element_bytes) : wrap_no_message();
}

#ifdef WRAP_HAS_shmem_my_pe
static inline bool shmem_set_is_me(int member, int start, int log_stride)
{
    return SHMEM_ASK(shmem_my_pe, ) == start + (int64_t)((uint64_t)member << (log_stride & 31));
}
#else
#define shmem_set_is_me(member, start, log_stride)                                                 \
    (_my_pe() == (start) + ((member) << (log_stride)))
#endif

#define shmem_team_is_me(team, member) (SHMEM_ASK(shmem_team_my_pe, team) == (member))
#define shmem_team_members(team) SHMEM_ASK(shmem_team_n_pes, team)

#if defined(WRAP_HAS_shmem_ctx_get_team) && defined(WRAP_HAS_shmem_team_translate_pe)
/* A context numbers PEs as its team does. */
static inline int shmem_world_pe(shmem_ctx_t context, int pe)
{
    shmem_team_t team;

    if (context == SHMEM_CTX_DEFAULT)
        return pe;
    if (SHMEM_ASK(shmem_ctx_get_team, context, &team) != 0)
        return PHASOR_NO_PEER;
    return SHMEM_ASK(shmem_team_translate_pe, team, pe, SHMEM_TEAM_WORLD);
}
#else
#define shmem_world_pe(context, pe) (pe)
#endif
