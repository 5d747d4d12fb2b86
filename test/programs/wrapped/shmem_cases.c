/* Puts, gets and waits between two PEs, and makes one call of each other kind. */
#include <shmem.h>
#include <time.h>

#include "claim.h"

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void meet_late(int me)
{
    double waited_s = 0;

    for (int i = 0; i < 10; i++) {
        if (me == 0)
            usleep(20000);
        double start_s = now_s();
        shmem_barrier_all(); /* the late one */
        waited_s += now_s() - start_s;
    }
    claim("shmem_barrier_all", NOBODY, 10, 0);
    if (me == 1)
        fprintf(stderr, "PE 1 is %d and waited %f\n", getpid(), waited_s);
}

#ifdef TINY_SHMEM
/* Its one team has the PEs in reverse, so a PE's own number there names the other. */
static void other_kinds(int me, long *longs)
{
    MOVES(!me, 24, shmemx_long_put_nbi, longs, longs + 8, 3, !me);
    MOVES(!me, 8, shmem_ctx_long_p, tiny_reversed_context, longs, 1, me);
    CALL(shmem_signal_fetch, longs);
    GIVES(me == 1 ? 16 : 0, shmem_long_broadcast, tiny_reversed_team, longs, longs + 8, 2, 0);
}
#else
static void other_kinds(int me, long *longs)
{
    static long sync[4][SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 2], lock, flag;
    long local[32] = { 0 };

    for (size_t i = 0; i < sizeof sync / sizeof(long); i++)
        sync[i / SHMEM_SYNC_SIZE][i % SHMEM_SYNC_SIZE] = SHMEM_SYNC_VALUE;
    CALL(shmem_sync_all, );
    MOVES(!me, 5, shmem_putmem, longs, local, 5, !me);
    MOVES(!me, 12, shmem_put32_nbi, longs, local, 3, !me);
    MOVES(!me, 32, shmem_ctx_get128, SHMEM_CTX_DEFAULT, local, longs, 2, !me);
    MOVES(!me, 24, shmem_long_iput, longs, local, 2, 3, 3, !me);
    MOVES(!me, 2, shmem_short_g, (short *)longs, !me);
    MOVES(!me, 8, shmem_long_atomic_fetch_add, longs + 9, 1, !me);
    MOVES(!me, 8, shmem_long_p, &flag, 1, !me);
    CALL(shmem_quiet, );
    CALL(shmem_long_wait_until, &flag, SHMEM_CMP_EQ, 1);
    CALL(shmem_set_lock, &lock);
    CALL(shmem_clear_lock, &lock);
    GIVES(me == 1 ? 24 : 0, shmem_broadcast64, longs + 16, longs, 3, 1, 0, 0, 2, sync[0]);
    GIVES(8, shmem_fcollect32, longs + 20, longs, 2, 0, 0, 2, sync[1]);
    GIVES(32, shmem_alltoall64, longs + 24, longs, 2, 0, 0, 2, sync[2]);
    GIVES(16, shmem_long_sum_to_all, longs + 28, longs, 2, 0, 0, 2, work, sync[3]);
}
#endif

int main(void)
{
    int sent[256] = { 0 };
    long got[8];

    shmem_init();
    int me = CALL(shmem_my_pe, );
    int *ints = CALL(shmem_malloc, sizeof sent);
    long *longs = CALL(shmem_malloc, 32 * sizeof *longs);

    sent[255] = me + 1;
    for (int i = 0; i < 1000; i++)
        shmem_int_put(ints, sent, 256, !me);
    for (int i = 0; i < 100; i++)
        shmem_long_get(got, longs, 8, !me);
    claim("shmem_int_put", !me, 1000, 1024000);
    claim("shmem_long_get", !me, 100, 6400);
    meet_late(me);
    CHECK(ints[255] == 2 - me);
    other_kinds(me, longs);
    CALL(shmem_finalize, );
}
