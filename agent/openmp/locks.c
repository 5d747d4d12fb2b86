/* Wraps GCC's critical sections, and every runtime's locks from C and Fortran. OMPT would do for
 * LLVM's locks, but there a test that fails looks like a wait that never ends. */
#include "../interpose/holds.h"
#include "runtimes.h"

#ifdef INTERPOSE_STATIC
#define VERSIONS(name)
#else
/* Locks of version OMP_1.0 have another layout, and their callers go straight to the runtime. */
#define VERSIONS(name)                                                                             \
    __attribute__((visibility("default"), alias(#name))) __typeof__(name) phasor_llvm_##name;      \
    __asm__(".symver phasor_llvm_" #name ", " #name "@VERSION");                                   \
    __asm__(".symver " #name ", " #name "@@@OMP_3.0");
#endif

static const char unnamed_critical;

#define SETTING(name, parameters, arguments, lock, stands_back)                                    \
    ENTRY(void, name, parameters)                                                                  \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);                            \
                                                                                                   \
        if (stands_back)                                                                           \
            return REAL(runtime, name)(ENTRY_LIST arguments);                                      \
        holds_begin_wait(lock, ENTRY_SITE);                                                        \
        REAL(runtime, name)(ENTRY_LIST arguments);                                                 \
        holds_end_wait(lock);                                                                      \
        holds_begin(lock, ENTRY_SITE);                                                             \
    }

#define UNSETTING(name, parameters, arguments, lock, stands_back)                                  \
    ENTRY(void, name, parameters)                                                                  \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);                            \
                                                                                                   \
        if (!(stands_back) && !holds_end(lock))                                                    \
            holds_end_elsewhere(lock);                                                             \
        REAL(runtime, name)(ENTRY_LIST arguments);                                                 \
    }

#define TESTING(name)                                                                              \
    ENTRY(int, name, (void *lock))                                                                 \
    {                                                                                              \
        int result = REAL(runtimes_of_caller(ENTRY_SITE), name)(lock);                             \
                                                                                                   \
        if (result && !runtimes_are_off())                                                         \
            holds_begin(lock, ENTRY_SITE);                                                         \
        return result;                                                                             \
    }

#define LOCK(kind)                                                                                 \
    SETTING(omp_set_##kind, (void *lock), (lock), lock, runtimes_are_off())                        \
    UNSETTING(omp_unset_##kind, (void *lock), (lock), lock, runtimes_are_off())                    \
    TESTING(omp_test_##kind)                                                                       \
    VERSIONS(omp_set_##kind) VERSIONS(omp_unset_##kind) VERSIONS(omp_test_##kind)

LOCK(lock)
LOCK(lock_)
LOCK(nest_lock)
LOCK(nest_lock_)
SETTING(GOMP_critical_start, (void), (), &unnamed_critical, runtimes_stand_back(runtime))
UNSETTING(GOMP_critical_end, (void), (), &unnamed_critical, runtimes_stand_back(runtime))
SETTING(GOMP_critical_name_start, (void *lock), (lock), lock, runtimes_stand_back(runtime))
UNSETTING(GOMP_critical_name_end, (void *lock), (lock), lock, runtimes_stand_back(runtime))
