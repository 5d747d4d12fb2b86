/* The library of shmem.h: a process and its forked child, over shared memory. */
#include "shmem.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct tiny_team tiny_teams[2] = { { 0 }, { 1 } };

static struct {
    pthread_barrier_t barrier;
    char heaps[2][1 << 16];
} * shared;
static int me;
static size_t used_bytes;

void shmem_init(void)
{
    pthread_barrierattr_t attributes;

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        abort();
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, 2);
    me = fork() == 0;
}

void shmem_finalize(void)
{
    int status = 0;

    shmem_barrier_all();
    if (me == 0 && (wait(&status) < 0 || status != 0))
        abort();
}

int shmem_my_pe(void)
{
    return me;
}

void *shmem_malloc(size_t size_bytes)
{
    used_bytes += size_bytes;
    shmem_barrier_all();
    return shared->heaps[me] + used_bytes - size_bytes;
}

void shmem_barrier_all(void)
{
    pthread_barrier_wait(&shared->barrier);
}

static void *on(int pe, const void *address)
{
    return shared->heaps[pe] + ((const char *)address - shared->heaps[me]);
}

void shmem_putmem(void *restrict dest, const void *restrict source, size_t nelems, int pe)
{
    memcpy(on(pe, dest), source, nelems);
}

void shmem_long_get(long dest[], const long source[], size_t nelems, int pe)
{
    memcpy(dest, on(pe, source), nelems * sizeof *dest);
}

int shmem_team_translate_pe(shmem_team_t from, int pe, shmem_team_t to)
{
    return pe ^ from->is_reversed ^ to->is_reversed;
}
