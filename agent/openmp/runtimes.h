/* The functions that the OpenMP wrappers stand in front of, in the runtime of each caller. */
#pragma once

#include <stddef.h>

#include "../interpose/entry.h"

#define BODY void (*body)(void *), void *data
#define TEAM BODY, unsigned threads
#define LOOP TEAM, long start, long end, long step
#define TASK BODY, void (*copy)(void *, void *), long size_bytes, long align_bytes
#define TASKLOOP(type)                                                                             \
    TASK, unsigned flags, unsigned long tasks, int priority, type start, type end, type step

/* A static link takes every one of these from the runtime, and GCC 8's has none of them. */
#if !defined(INTERPOSE_STATIC) || defined(__clang__) || __GNUC__ >= 9
#define RUNTIME_HAS_OPENMP_5
#define SINCE_OPENMP_5(...) __VA_ARGS__
#else
#define SINCE_OPENMP_5(...)
#endif

/* clang-format off */
#define RUNTIME_LOCKS(X, suffix)                                                                   \
    X(void, omp_set_lock##suffix, (void *lock))                                                    \
    X(void, omp_set_nest_lock##suffix, (void *lock))                                               \
    X(int, omp_test_lock##suffix, (void *lock))                                                    \
    X(int, omp_test_nest_lock##suffix, (void *lock))                                               \
    X(void, omp_unset_lock##suffix, (void *lock))                                                  \
    X(void, omp_unset_nest_lock##suffix, (void *lock))

#define RUNTIME_FUNCTIONS(X)                                                                       \
    X(void, GOMP_parallel, (TEAM, unsigned flags))                                                 \
    X(void, GOMP_parallel_sections, (TEAM, unsigned count, unsigned flags))                        \
    X(void, GOMP_parallel_loop_static, (LOOP, long chunk, unsigned flags))                         \
    X(void, GOMP_parallel_loop_dynamic, (LOOP, long chunk, unsigned flags))                        \
    X(void, GOMP_parallel_loop_guided, (LOOP, long chunk, unsigned flags))                         \
    X(void, GOMP_parallel_loop_nonmonotonic_dynamic, (LOOP, long chunk, unsigned flags))           \
    X(void, GOMP_parallel_loop_nonmonotonic_guided, (LOOP, long chunk, unsigned flags))            \
    X(void, GOMP_parallel_loop_runtime, (LOOP, unsigned flags))                                    \
    X(void, GOMP_parallel_start, (TEAM))                                                           \
    X(void, GOMP_parallel_sections_start, (TEAM, unsigned count))                                  \
    X(void, GOMP_parallel_loop_static_start, (LOOP, long chunk))                                   \
    X(void, GOMP_parallel_loop_dynamic_start, (LOOP, long chunk))                                  \
    X(void, GOMP_parallel_loop_guided_start, (LOOP, long chunk))                                   \
    X(void, GOMP_parallel_loop_runtime_start, (LOOP))                                              \
    X(void, GOMP_parallel_end, (void))                                                             \
    X(void, GOMP_barrier, (void))                                                                  \
    X(void, GOMP_loop_end, (void))                                                                 \
    X(void, GOMP_sections_end, (void))                                                             \
    X(bool, GOMP_barrier_cancel, (void))                                                           \
    X(bool, GOMP_loop_end_cancel, (void))                                                          \
    X(bool, GOMP_sections_end_cancel, (void))                                                      \
    X(void *, GOMP_single_copy_start, (void))                                                      \
    X(void, GOMP_single_copy_end, (void *data))                                                    \
    X(void, GOMP_task, (TASK, bool defer, unsigned flags, void **depend, int priority, void *event)) \
    X(void, GOMP_taskloop, (TASKLOOP(long)))                                                       \
    X(void, GOMP_taskloop_ull, (TASKLOOP(unsigned long long)))                                     \
    X(void, GOMP_taskwait, (void))                                                                 \
    X(void, GOMP_taskgroup_end, (void))                                                            \
    X(void, GOMP_critical_start, (void))                                                           \
    X(void, GOMP_critical_end, (void))                                                             \
    X(void, GOMP_critical_name_start, (void *lock))                                                \
    X(void, GOMP_critical_name_end, (void *lock))                                                  \
    X(int, omp_get_max_threads, (void))                                                            \
    RUNTIME_LOCKS(X, )                                                                             \
    RUNTIME_LOCKS(X, _)                                                                            \
    SINCE_OPENMP_5(                                                                                \
        X(unsigned, GOMP_parallel_reductions, (TEAM, unsigned flags))                              \
        X(void, GOMP_parallel_loop_nonmonotonic_runtime, (LOOP, unsigned flags))                   \
        X(void, GOMP_parallel_loop_maybe_nonmonotonic_runtime, (LOOP, unsigned flags))             \
        X(void, GOMP_taskwait_depend, (void **depend)))
/* clang-format on */

#ifdef INTERPOSE_STATIC

#define RUNTIME_DECLARE(result, name, parameters) result __real_##name parameters;
#define __real_omp_get_max_threads omp_get_max_threads
RUNTIME_FUNCTIONS(RUNTIME_DECLARE)
extern void __kmpc_fork_call(void) __attribute__((weak));

#define REAL(runtime, name) ((void)(runtime), __real_##name)
#define RUNTIME_IS_LLVM(runtime) ((void)(runtime), __kmpc_fork_call != NULL)
#define runtimes_of_caller(code) ((const struct runtime *)NULL)
#define runtimes_of_body(code) ((const struct runtime *)NULL)
#define runtimes_are_off() phasor_disabled_

#else

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define RUNTIME_FIELD(result, name, parameters) result(*name) parameters;

struct runtime {
    RUNTIME_FUNCTIONS(RUNTIME_FIELD)
    bool is_llvm; /* or Intel's */
    uintptr_t start;
    const struct runtime *next;
};

#pragma GCC visibility push(hidden)
/* The one that the program started with, which every caller gets. Or NULL. */
extern const struct runtime *_Atomic runtimes_first;
extern _Atomic bool runtimes_have_static_wrappers;
const struct runtime *runtimes_find(const void *code, bool may_be_stale);
#pragma GCC visibility pop

#define REAL(runtime, name) (runtime)->name
#define runtimes_are_off() (phasor_disabled_ || order_load(&runtimes_have_static_wrappers))
#define RUNTIME_IS_LLVM(runtime) (runtime)->is_llvm
#define runtimes_of_caller(code) (order_observe(&runtimes_first) ?: runtimes_find(code, true))
/* A region is long enough to check that no other file has taken its body's address. */
#define runtimes_of_body(code) (order_observe(&runtimes_first) ?: runtimes_find(code, false))

#endif

/* LLVM's runtime reports the GOMP_ calls through OMPT, with their sites if it is jumped to. */
#ifdef OPENMP_HAS_OMPT
#define runtimes_stand_back(runtime) (runtimes_are_off() || RUNTIME_IS_LLVM(runtime))
#else
#define runtimes_stand_back(runtime) runtimes_are_off()
#endif

/* Marks a function that calls the program's code. Collectors know such frames by their names. */
#define RUNS_PROGRAM __attribute__((section("phasor_runs_program"), noinline))
extern const char __start_phasor_runs_program[] __attribute__((visibility("hidden"))),
    __stop_phasor_runs_program[] __attribute__((visibility("hidden")));

/* NULL for a call that a body ended with, by a jump. */
static inline const void *runtimes_site(const char *address)
{
    return address >= __start_phasor_runs_program && address < __stop_phasor_runs_program ? NULL
                                                                                          : address;
}
