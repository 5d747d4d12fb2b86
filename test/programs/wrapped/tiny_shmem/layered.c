/* The calls that are made of others. Being an object of their own, they reach those through --wrap
 * as a program would. */
#include "shmem.h"

void shmem_int_put(int *dest, const int *source, size_t nelems, int pe)
{
    shmem_putmem(dest, source, nelems * sizeof *dest, pe);
}

void shmemx_long_put_nbi(long *dest, const long *source, size_t nelems, int pe)
{
    shmem_putmem(dest, source, nelems * sizeof *dest, pe);
}

void shmem_ctx_long_p(shmem_ctx_t ctx, long *dest, long value, int pe)
{
    shmem_putmem(dest, &value, sizeof value, shmem_team_translate_pe(ctx, pe, SHMEM_TEAM_WORLD));
}

long shmem_signal_fetch(const long *signal)
{
    return *signal;
}

int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)
{
    *team = ctx;
    return 0;
}

int shmem_team_my_pe(shmem_team_t team)
{
    return shmem_team_translate_pe(SHMEM_TEAM_WORLD, shmem_my_pe(), team);
}

int shmem_long_broadcast(shmem_team_t team, long *dest, const long *source, size_t nelems, int root)
{
    shmem_barrier_all();
    shmem_long_get(dest, source, nelems, shmem_team_translate_pe(team, root, SHMEM_TEAM_WORLD));
    shmem_barrier_all();
    return 0;
}

void shmemx_call(void (*function)(int pe))
{
    function(shmem_my_pe());
}
