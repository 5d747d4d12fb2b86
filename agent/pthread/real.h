/* The functions that the pthread wrappers stand in front of. */
#pragma once

#include <pthread.h>

#include "../interpose/entry.h"

#if __GLIBC_PREREQ(2, 30)
#define REAL_CLOCK_FUNCTIONS(X)                                                                    \
    X(pthread_mutex_clocklock)                                                                     \
    X(pthread_rwlock_clockrdlock) X(pthread_rwlock_clockwrlock) X(pthread_cond_clockwait)
#else
#define REAL_CLOCK_FUNCTIONS(X)
#endif

/* clang-format off */
#define REAL_FUNCTIONS(X)                                                                          \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_timedlock)                      \
    X(pthread_mutex_unlock) X(pthread_spin_lock) X(pthread_spin_trylock) X(pthread_spin_unlock)    \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_timedrdlock)             \
    X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock) X(pthread_rwlock_timedwrlock)             \
    X(pthread_rwlock_unlock) X(pthread_cond_wait) X(pthread_cond_timedwait)                        \
    X(pthread_barrier_wait) X(pthread_create) REAL_CLOCK_FUNCTIONS(X)
/* clang-format on */

#ifdef INTERPOSE_STATIC

#define REAL_DECLARE(name) extern __typeof__(name) __real_##name;
REAL_FUNCTIONS(REAL_DECLARE)
#define REAL(name) __real_##name

#else

#define REAL_INDEX(name) REAL_##name,
enum real_function {
    REAL_FUNCTIONS(REAL_INDEX) REAL_OLD_WAIT,
    REAL_OLD_TIMEDWAIT,
    REAL_COUNT
};

#pragma GCC visibility push(hidden)
extern void *_Atomic real_functions[REAL_COUNT];
__attribute__((cold)) void *real_find(enum real_function function);
#pragma GCC visibility pop

/* Other libraries' constructors, and malloc, may lock before this library's constructor runs. */
#define REAL_AS(name, index)                                                                       \
    ((__typeof__(name) *)(order_load(&real_functions[index]) ?: real_find(index)))
#define REAL(name) REAL_AS(name, REAL_##name)

#if defined(__x86_64__)
#define REAL_OLD_VERSION "GLIBC_2.2.5"
#define REAL_NEW_VERSION "GLIBC_2.3.2"
#endif

#endif
