/* stolen SECONDS: a thread on every CPU spins on the clock, and adds up the jumps in it. Prints the
 * part of the time that was taken from them. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "../programs/spin.h"

#define JUMP_NS 500

static int64_t run_ns;
static _Atomic int64_t stolen_ns;

static void *spin(void *unused)
{
    int64_t last_ns = now_ns(CLOCK_MONOTONIC), until_ns = last_ns + run_ns, own_ns = 0;

    while (last_ns < until_ns) {
        int64_t time_ns = now_ns(CLOCK_MONOTONIC);

        own_ns += time_ns - last_ns > JUMP_NS ? time_ns - last_ns : 0;
        last_ns = time_ns;
    }
    stolen_ns += own_ns;
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[CPU_SETSIZE];
    cpu_set_t allowed;
    int count = 0;

    if (argc != 2 || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return 2;
    run_ns = strtod(argv[1], NULL) * 1e9;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        pthread_attr_t attributes;
        cpu_set_t one;

        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        pthread_attr_init(&attributes);
        pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
        pthread_create(&threads[count++], &attributes, spin, NULL);
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.9f\n", (double)stolen_ns / run_ns / count);
    return 0;
}
