/* Spins in an inlined function, once it has read a line. -DNAME names that function.
 * Given an argument, it first has a child spin for a moment. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#ifndef NAME
#define NAME first
#endif

static inline __attribute__((always_inline)) void NAME(void)
{
    SPIN(1000000); /* the hot line */
}

static __attribute__((noinline)) void work(void)
{
    int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

    while (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 500000000)
        NAME();
}

int main(int count, char **arguments)
{
    if (count > 1 && !fork())
        return spin_cpu_ns(50000000) < 0;
    wait(NULL);
    puts("started");
    if (fflush(stdout) || getchar() == EOF)
        return 1;
    work();
    return 0;
}
