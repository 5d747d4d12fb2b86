/* The two clocks that an agent's ticks can come from. */
#pragma once

#include <stdint.h>
#include <time.h>

enum ticks_source {
    TICKS_COUNTER = 1, /* the CPU's cycle counter */
    TICKS_NANOSECONDS, /* CLOCK_MONOTONIC_RAW */
};

static inline uint64_t ticks_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
#error "phasor runs on x86-64 and arm64"
#endif
}

static inline uint64_t ticks_nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t ticks_now(enum ticks_source source)
{
    return source == TICKS_COUNTER ? ticks_counter() : ticks_nanoseconds();
}

/* As ticks_now(), but after the loads before it and before those after it, which a CPU does not
 * otherwise promise of its counter. */
static inline uint64_t ticks_now_in_order(enum ticks_source source)
{
#if defined(__x86_64__)
#define TICKS_BARRIER "lfence"
#else
#define TICKS_BARRIER "dsb ld; isb"
#endif
    __asm__ volatile(TICKS_BARRIER ::: "memory");
    uint64_t ticks = ticks_now(source);
    __asm__ volatile(TICKS_BARRIER ::: "memory");
    return ticks;
}
