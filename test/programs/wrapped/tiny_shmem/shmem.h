/* A little of OpenSHMEM 1.5 for two PEs, with no profiling interface, and declared in the odd ways
 * that vendors' headers have. */
#pragma once

#include <stddef.h>

#define TINY_SHMEM 1

typedef struct tiny_team *shmem_team_t;
typedef struct tiny_team *shmem_ctx_t;
extern struct tiny_team {
    int is_reversed;
} tiny_teams[2];
#define SHMEM_TEAM_WORLD (&tiny_teams[0])
#define SHMEM_CTX_DEFAULT (&tiny_teams[0])
#define tiny_reversed_team (&tiny_teams[1])
#define tiny_reversed_context (&tiny_teams[1])

void shmem_init(void);
extern void shmem_finalize(void);
int(shmem_my_pe)(void) __attribute__((warn_unused_result));
void *shmem_malloc(size_t);
void shmem_barrier_all(void);
void shmem_putmem(void *restrict dest, const void *restrict source, size_t nelems, int pe);
void shmem_int_put(int *, const int *, size_t, int);
void shmem_long_get(long dest[], const long source[], size_t nelems, int pe);
void shmem_ctx_long_p(shmem_ctx_t ctx, long *dest, long value, int pe);
long shmem_signal_fetch(const long *signal);
int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team);
int shmem_team_my_pe(shmem_team_t team);
int shmem_team_translate_pe(shmem_team_t from, int pe, shmem_team_t to);
int shmem_long_broadcast(shmem_team_t team, long *dest, const long *source, size_t nelems,
                         int root);

__attribute__((visibility("default"))) void shmemx_long_put_nbi(long *dest, const long *source,
                                                                size_t nelems, int pe);
void shmemx_call(void (*function)(int pe));
void shmemx_declared_only(void);

static inline int shmem_n_pes(void)
{
    return 2;
}
