/* Wraps pthread's locks, condition variables and barriers. */
#include <errno.h>

#include "../interpose/holds.h"
#include "callers.h"
#include "real.h"

/* Bits of glibc's mutex kinds, beside the type. Static initialisers make them part of its ABI. */
#define KIND_TYPE 3
#define KIND_ROBUST_OR_PRIORITY 0x70

static int kind_of(const pthread_mutex_t *mutex)
{
    return order_load((const _Atomic int *)&mutex->__data.__kind);
}

static inline int hold_if_taken(int error, const volatile void *lock, const void *site)
{
    if (error == 0 || error == EOWNERDEAD)
        holds_begin(lock, site);
    return error;
}

static int end_wait(int error, const volatile void *lock, const void *site)
{
    holds_end_wait(lock);
    return hold_if_taken(error, lock, site);
}

#define WAIT_FOR_LOCK(call) (holds_begin_wait(lock, ENTRY_SITE), end_wait(call, lock, ENTRY_SITE))

#define BLOCKING(name, parameters, arguments)                                                      \
    ENTRY(int, name, parameters)                                                                   \
    {                                                                                              \
        if (!callers_is_program(ENTRY_SITE))                                                       \
            return REAL(name)(ENTRY_LIST arguments);                                               \
        return WAIT_FOR_LOCK(REAL(name)(ENTRY_LIST arguments));                                    \
    }

/* A lock that is free is counted as a wait of no time, which saves reading the clock twice. */
#define BLOCKING_AFTER_TRY(name, try_name, parameters, may_try)                                    \
    ENTRY(int, name, parameters)                                                                   \
    {                                                                                              \
        if (!callers_is_program(ENTRY_SITE))                                                       \
            return REAL(name)(lock);                                                               \
        if (!(may_try) || REAL(try_name)(lock) != 0)                                               \
            return WAIT_FOR_LOCK(REAL(name)(lock));                                                \
        phasor_span_count(holds_wait_name, ENTRY_SITE);                                            \
        return hold_if_taken(0, lock, ENTRY_SITE);                                                 \
    }

#define TRYING(name, parameters)                                                                   \
    ENTRY(int, name, parameters)                                                                   \
    {                                                                                              \
        if (!callers_is_program(ENTRY_SITE))                                                       \
            return REAL(name)(lock);                                                               \
        return hold_if_taken(REAL(name)(lock), lock, ENTRY_SITE);                                  \
    }

/* The caller is not asked first: a function that ends by jumping here returns to any code. */
#define RELEASING(name, parameters, anyone_may)                                                    \
    ENTRY(int, name, parameters)                                                                   \
    {                                                                                              \
        if (!phasor_disabled_ && !holds_end(lock) && callers_is_program(ENTRY_SITE) &&             \
            (anyone_may))                                                                          \
            holds_end_elsewhere(lock);                                                             \
        return REAL(name)(lock);                                                                   \
    }

static bool checks_owner(const pthread_mutex_t *mutex)
{
    int kind = kind_of(mutex), type = kind & KIND_TYPE;

    return kind & KIND_ROBUST_OR_PRIORITY || type == PTHREAD_MUTEX_RECURSIVE ||
           type == PTHREAD_MUTEX_ERRORCHECK;
}

#define MUTEX pthread_mutex_t *lock
#define SPIN pthread_spinlock_t *lock
#define RWLOCK pthread_rwlock_t *lock
#define UNTIL const struct timespec *until

/* A failed try can change a robust mutex, and before glibc 2.29 stall a read-write lock. */
BLOCKING_AFTER_TRY(pthread_mutex_lock, pthread_mutex_trylock, (MUTEX),
                   !(kind_of(lock) & KIND_ROBUST_OR_PRIORITY))
BLOCKING_AFTER_TRY(pthread_spin_lock, pthread_spin_trylock, (SPIN), true)
BLOCKING(pthread_rwlock_rdlock, (RWLOCK), (lock))
BLOCKING(pthread_rwlock_wrlock, (RWLOCK), (lock))
BLOCKING(pthread_mutex_timedlock, (MUTEX, UNTIL), (lock, until))
BLOCKING(pthread_rwlock_timedrdlock, (RWLOCK, UNTIL), (lock, until))
BLOCKING(pthread_rwlock_timedwrlock, (RWLOCK, UNTIL), (lock, until))
TRYING(pthread_mutex_trylock, (MUTEX))
TRYING(pthread_spin_trylock, (SPIN))
TRYING(pthread_rwlock_tryrdlock, (RWLOCK))
TRYING(pthread_rwlock_trywrlock, (RWLOCK))
RELEASING(pthread_mutex_unlock, (MUTEX), !checks_owner(lock))
RELEASING(pthread_spin_unlock, (SPIN), true)
RELEASING(pthread_rwlock_unlock, (RWLOCK), true)

ENTRY(int, pthread_barrier_wait, (pthread_barrier_t * barrier))
{
    if (!callers_is_program(ENTRY_SITE))
        return REAL(pthread_barrier_wait)(barrier);
    phasor_span_begin("barrier_wait", ENTRY_SITE, (uintptr_t)barrier);
    int result = REAL(pthread_barrier_wait)(barrier);

    phasor_span_end((uintptr_t)barrier);
    return result;
}

/* One call of any of the functions that wait for a condition variable. */
struct condition_wait {
    int (*call)(const struct condition_wait *wait);
    pthread_cond_t *condition;
    pthread_mutex_t *lock;
    const struct timespec *until;
    clockid_t clock;
    const void *hold_site;
};

static void end_condition_wait(void *data)
{
    const struct condition_wait *wait = data;

    phasor_span_end((uintptr_t)wait->condition);
    holds_resume(wait->lock, wait->hold_site);
}

/* A cancelled thread has the mutex again when its cleanup handlers run. */
static int wait_for_condition(struct condition_wait *wait, const void *site)
{
    int error;

    wait->hold_site = holds_pause(wait->lock);
    phasor_span_begin("cond_wait", site, (uintptr_t)wait->condition);
    pthread_cleanup_push(end_condition_wait, wait);
    error = wait->call(wait);
    if (error == ENOTRECOVERABLE)
        wait->hold_site = NULL;
    pthread_cleanup_pop(true);
    return error;
}

#define CONDITION pthread_cond_t *condition, MUTEX
#define NO_TIME(from)
#define TIME(from) , from until
#define CLOCK_AND_TIME(from) , from clock, from until

#define WAITING(name, real, parameters, time, ...)                                                 \
    static int call_##name(const struct condition_wait *wait)                                      \
    {                                                                                              \
        return real(wait->condition, wait->lock time(wait->));                                     \
    }                                                                                              \
    ENTRY(int, name, parameters)                                                                   \
    {                                                                                              \
        if (!callers_is_program(ENTRY_SITE))                                                       \
            return real(condition, lock time());                                                   \
        return wait_for_condition(                                                                 \
            &(struct condition_wait){ call_##name, condition, lock, __VA_ARGS__ }, ENTRY_SITE);    \
    }

#ifdef REAL_OLD_VERSION
#define VERSION(name, public) __asm__(".symver " #name ", " public);
WAITING(phasor_old_wait, REAL_AS(pthread_cond_wait, REAL_OLD_WAIT), (CONDITION), NO_TIME)
WAITING(phasor_old_timedwait, REAL_AS(pthread_cond_timedwait, REAL_OLD_TIMEDWAIT),
        (CONDITION, UNTIL), TIME, until)
VERSION(phasor_old_wait, "pthread_cond_wait@" REAL_OLD_VERSION)
VERSION(phasor_old_timedwait, "pthread_cond_timedwait@" REAL_OLD_VERSION)
VERSION(pthread_cond_wait, "pthread_cond_wait@@@" REAL_NEW_VERSION)
VERSION(pthread_cond_timedwait, "pthread_cond_timedwait@@@" REAL_NEW_VERSION)
#endif
WAITING(pthread_cond_wait, REAL(pthread_cond_wait), (CONDITION), NO_TIME)
WAITING(pthread_cond_timedwait, REAL(pthread_cond_timedwait), (CONDITION, UNTIL), TIME, until)

#if __GLIBC_PREREQ(2, 30)
BLOCKING(pthread_mutex_clocklock, (MUTEX, clockid_t clock, UNTIL), (lock, clock, until))
BLOCKING(pthread_rwlock_clockrdlock, (RWLOCK, clockid_t clock, UNTIL), (lock, clock, until))
BLOCKING(pthread_rwlock_clockwrlock, (RWLOCK, clockid_t clock, UNTIL), (lock, clock, until))
WAITING(pthread_cond_clockwait, REAL(pthread_cond_clockwait), (CONDITION, clockid_t clock, UNTIL),
        CLOCK_AND_TIME, until, clock)
#endif
