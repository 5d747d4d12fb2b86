/* With -DDRIVER, a stand-in for libcuda whose calls spin. Otherwise a program that calls it, also
 * through a runtime that is linked in. It prints the CPU time that it waited for, and all of it. */
#include <stdio.h>

#include "spin.h"

int64_t cuCtxSynchronize(void), cuMemcpyDtoH_v2(void), cuMemcpyDtoHAsync_v2(void), cu_poll(void);

#ifdef DRIVER
int64_t cuCtxSynchronize(void)
{
    return spin_cpu_ns(80000000);
}

int64_t cuMemcpyDtoH_v2(void)
{
    return spin_cpu_ns(70000000);
}

int64_t cuMemcpyDtoHAsync_v2(void)
{
    return spin_cpu_ns(100000000);
}

int64_t cu_poll(void)
{
    return spin_cpu_ns(90000000);
}
#else
static int64_t waited_ns;

static __attribute__((noinline)) void cudaStreamSynchronize(void)
{
    waited_ns += cu_poll();
}

int main(void)
{
    waited_ns = cuCtxSynchronize() + cuMemcpyDtoH_v2();
    cudaStreamSynchronize();
    cuMemcpyDtoHAsync_v2();
    printf("%f %f\n", waited_ns / 1e9, now_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
    return 0;
}
#endif
