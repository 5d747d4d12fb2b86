/* Reports calls as a wrapper would, to the plan of one of its modes. A comment names each site. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "phasor_runtime.h"

#define WRAPPER __attribute__((noinline)) static void
#define CALLER __builtin_return_address(0)
/* Keeps the call before it from becoming a jump, or being merged with another. */
#define STAY() __asm__ volatile("# %0" : : "i"(__LINE__))

WRAPPER call(const char *name, int peer, long bytes)
{
    if (phasor_call_begin(name, CALLER, 0, peer, bytes))
        phasor_call_end();
}

WRAPPER start_all(void)
{
    if (!phasor_call_begin("MPI_Startall", CALLER, 0, PHASOR_NO_PEER, PHASOR_NO_MESSAGE))
        return;
    phasor_call_message(1, 0);
    phasor_call_message(2, 5);
    phasor_call_end();
}

WRAPPER hold(uintptr_t lock)
{
    phasor_span_begin("lock_hold", CALLER, lock);
    STAY();
}

__attribute__((noinline)) static void body(void)
{ /* body */
    static volatile int runs;

    runs++;
}

__attribute__((always_inline)) static inline void reduce(void)
{
    call("MPI_Allreduce", PHASOR_NO_PEER, 8); /* inlined */
    STAY();
}

__attribute__((noinline)) static void exchange(void)
{
    PHASOR_SCOPE("halo");
    for (int i = 0; i < 100; i++) {
        call("MPI_Send", 1, 1024); /* first */
        STAY();
        call("MPI_Send", 2, 1000 + i); /* second */
        STAY();
    }
    call("MPI_Recv", PHASOR_NO_PEER, PHASOR_NO_MESSAGE);
    start_all();
    reduce();
}

static void mix(void)
{
    exchange();
    hold(1); /* outer */
    hold(2); /* inner */
    usleep(1000);
    phasor_span_end(2);
    phasor_span_end(1);
    phasor_span_begin("omp_parallel", body, 3);
    phasor_span_end(3);
    if (phasor_call_begin("MPI_Barrier", (void *)8, 0, PHASOR_NO_PEER, PHASOR_NO_MESSAGE))
        phasor_call_end();
}

static void call_from_plugin(const char *path, const char *name)
{
    void *plugin = dlopen(path, RTLD_NOW);

    /* Calls and mappings are timed by different clocks. */
    usleep(10000);
    if (phasor_call_begin(name, (char *)dlsym(plugin, "entry") + 1, 0, 0, 1))
        phasor_call_end();
    usleep(10000);
    dlclose(plugin);
}

/* 2,000 totals that grow twice a second. */
static void flood(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 2000; i++)
            call("MPI_Send", i % 125, 1L << i / 125);
        usleep(500000);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "flood")) {
        flood(atoi(argv[2]));
    } else if (argc == 4 && !strcmp(argv[1], "plugins")) {
        call_from_plugin(argv[2], "MPI_Put");
        call_from_plugin(argv[3], "MPI_Get");
    } else if (argc == 2 && !strcmp(argv[1], "wait")) {
        do {
            exchange();
            puts("done");
            fflush(stdout);
        } while (getchar() != EOF);
    } else {
        mix();
        if (argc == 2)
            execlp(argv[1], argv[1], NULL);
    }
    return 0;
}
