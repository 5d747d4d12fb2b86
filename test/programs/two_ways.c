/* Spends 0.3 s of CPU time under a recursive function, or with an argument in another one. */
#include "spin.h"

static volatile int64_t used_ns;

static __attribute__((noinline)) void leaf(void)
{
    used_ns += spin_cpu_ns(100000000);
}

static __attribute__((noinline)) void descend(int depth)
{
    leaf();
    if (depth)
        descend(depth - 1);
    used_ns++;
}

static __attribute__((noinline)) void secret_way(void)
{
    used_ns += spin_cpu_ns(300000000);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        secret_way();
    else
        descend(2);
    return used_ns <= 0;
}
