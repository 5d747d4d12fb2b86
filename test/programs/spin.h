/* Work that takes a known time, for programs that measure their own truth. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Stays inside the function that it is written in. */
#define SPIN(rounds)                                                                               \
    do {                                                                                           \
        uint64_t mixed = __LINE__;                                                                 \
        for (int64_t left = (rounds); left > 0; left--) {                                          \
            mixed = mixed * 3 + __LINE__;                                                          \
            __asm__ volatile("" : "+r"(mixed));                                                    \
        }                                                                                          \
    } while (0)

/* Calls a function that spins, to find its rounds per nanosecond. */
static inline double spin_calibrate(void (*spin)(int64_t rounds))
{
    const int64_t rounds = 2000000;
    int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);

    spin(rounds);
    return (double)rounds / (now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
}

/* Spins until the thread has used that much more CPU time, and returns what it took. The clock is
 * a system call, so it is read seldom. */
static inline __attribute__((always_inline)) int64_t spin_cpu_ns(int64_t wanted_ns)
{
    int64_t start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID), used_ns;

    do
        SPIN(200000);
    while ((used_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) < wanted_ns);
    return used_ns;
}
