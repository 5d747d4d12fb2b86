/* Wraps GCC's entry points for parallel regions and barriers. */
#include "regions.h"
#include "runtimes.h"

#define SITE runtimes_site(ENTRY_SITE)

ENTRY_STAND_BACK(phasor_openmp_stand_back, order_store(&runtimes_have_static_wrappers, true))

/* The barrier that ends a region is inside libgomp, and begins when this returns. */
RUNS_PROGRAM static void phasor_gomp_run_region(void *data)
{
    struct region *region = data;

    regions_join(region);
    region->body(region->data);
    regions_begin_barrier(NULL);
}

/* Replaces the body and its data with the region's. */
static struct region *start_region(const struct runtime *runtime, const void *site,
                                   void (**body)(void *), void **data, unsigned threads)
{
    /* A site is a return address, which is looked up one byte earlier. */
    struct region *region =
        regions_start(runtime, site ?: (const char *)*body + 1,
                      threads ?: (unsigned)REAL(runtime, omp_get_max_threads)());

    if (region) {
        region->body = *body;
        region->data = *data;
        *body = phasor_gomp_run_region;
        *data = region;
    }
    return region;
}

static void end_region(void)
{
    if (regions_is_inside())
        regions_end_barrier();
    regions_end();
}

/* The call has a function of its own, because one that takes its arguments' addresses cannot jump.
 */
#define REGION(name, parameters, arguments, after)                                                 \
    __attribute__((noinline)) static void record_##name(const struct runtime *runtime,             \
                                                        const void *site, ENTRY_LIST parameters)   \
    {                                                                                              \
        start_region(runtime, site, &body, &data, threads);                                        \
        REAL(runtime, name)(ENTRY_LIST arguments);                                                 \
        after;                                                                                     \
    }                                                                                              \
    ENTRY(void, name, parameters)                                                                  \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_body(body);                                    \
                                                                                                   \
        if (runtimes_stand_back(runtime))                                                          \
            return REAL(runtime, name)(ENTRY_LIST arguments);                                      \
        record_##name(runtime, SITE, ENTRY_LIST arguments);                                        \
    }

#define TEAM_ARGUMENTS body, data, threads
#define LOOP_ARGUMENTS TEAM_ARGUMENTS, start, end, step
#define CHUNKED_LOOP(kind)                                                                         \
    REGION(GOMP_parallel_loop_##kind, (LOOP, long chunk, unsigned flags),                          \
           (LOOP_ARGUMENTS, chunk, flags), end_region())
#define RUNTIME_LOOP(kind)                                                                         \
    REGION(GOMP_parallel_loop_##kind, (LOOP, unsigned flags), (LOOP_ARGUMENTS, flags), end_region())

REGION(GOMP_parallel, (TEAM, unsigned flags), (TEAM_ARGUMENTS, flags), end_region())
REGION(GOMP_parallel_sections, (TEAM, unsigned count, unsigned flags),
       (TEAM_ARGUMENTS, count, flags), end_region())
CHUNKED_LOOP(static)
CHUNKED_LOOP(dynamic)
CHUNKED_LOOP(guided)
CHUNKED_LOOP(nonmonotonic_dynamic)
CHUNKED_LOOP(nonmonotonic_guided)
RUNTIME_LOOP(runtime)

#ifdef RUNTIME_HAS_OPENMP_5
RUNTIME_LOOP(nonmonotonic_runtime)
RUNTIME_LOOP(maybe_nonmonotonic_runtime)

__attribute__((noinline)) static unsigned record_reductions(const struct runtime *runtime,
                                                            const void *site, TEAM, unsigned flags)
{
    struct region *region = start_region(runtime, site, &body, &data, threads);

    if (region)
        region->first_word = *(void **)region->data;
    unsigned count = REAL(runtime, GOMP_parallel_reductions)(TEAM_ARGUMENTS, flags);

    end_region();
    return count;
}

ENTRY(unsigned, GOMP_parallel_reductions, (TEAM, unsigned flags))
{
    const struct runtime *runtime = runtimes_of_body(body);

    if (runtimes_stand_back(runtime))
        return REAL(runtime, GOMP_parallel_reductions)(TEAM_ARGUMENTS, flags);
    return record_reductions(runtime, SITE, TEAM_ARGUMENTS, flags);
}
#endif

/* Before GCC 4.9 the starter called the body itself, between one of these and the end. */
#define OLD_CHUNKED_LOOP(kind)                                                                     \
    REGION(GOMP_parallel_loop_##kind##_start, (LOOP, long chunk), (LOOP_ARGUMENTS, chunk), )

REGION(GOMP_parallel_start, (TEAM), (TEAM_ARGUMENTS), )
REGION(GOMP_parallel_sections_start, (TEAM, unsigned count), (TEAM_ARGUMENTS, count), )
REGION(GOMP_parallel_loop_runtime_start, (LOOP), (LOOP_ARGUMENTS), )
OLD_CHUNKED_LOOP(static)
OLD_CHUNKED_LOOP(dynamic)
OLD_CHUNKED_LOOP(guided)

ENTRY(void, GOMP_parallel_end, (void))
{
    const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);

    if (runtimes_stand_back(runtime))
        return REAL(runtime, GOMP_parallel_end)();
    if (regions_is_inside())
        regions_begin_barrier(NULL);
    REAL(runtime, GOMP_parallel_end)();
    end_region();
}

#define BARRIER(name, parameters, arguments)                                                       \
    GOMP_WAIT(name, parameters, arguments, regions_begin_barrier, regions_end_barrier)

#define CANCELLABLE_BARRIER(name)                                                                  \
    ENTRY(bool, name, (void))                                                                      \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);                            \
                                                                                                   \
        if (runtimes_stand_back(runtime))                                                          \
            return REAL(runtime, name)();                                                          \
        regions_begin_barrier(SITE);                                                               \
        bool is_cancelled = REAL(runtime, name)();                                                 \
                                                                                                   \
        regions_end_barrier();                                                                     \
        return is_cancelled;                                                                       \
    }

#define GOMP_WAIT(name, parameters, arguments, begin, end)                                         \
    ENTRY(void, name, parameters)                                                                  \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);                            \
                                                                                                   \
        if (runtimes_stand_back(runtime))                                                          \
            return REAL(runtime, name)(ENTRY_LIST arguments);                                      \
        begin(SITE);                                                                               \
        REAL(runtime, name)(ENTRY_LIST arguments);                                                 \
        end();                                                                                     \
    }

#define TASKWAIT(name, parameters, arguments)                                                      \
    GOMP_WAIT(name, parameters, arguments, regions_begin_taskwait, regions_end_taskwait)

BARRIER(GOMP_barrier, (void), ())
BARRIER(GOMP_loop_end, (void), ())
BARRIER(GOMP_sections_end, (void), ())
BARRIER(GOMP_single_copy_end, (void *data), (data))
CANCELLABLE_BARRIER(GOMP_barrier_cancel)
CANCELLABLE_BARRIER(GOMP_loop_end_cancel)
CANCELLABLE_BARRIER(GOMP_sections_end_cancel)
TASKWAIT(GOMP_taskwait, (void), ())
TASKWAIT(GOMP_taskgroup_end, (void), ())
#ifdef RUNTIME_HAS_OPENMP_5
TASKWAIT(GOMP_taskwait_depend, (void **depend), (depend))
#endif

/* The thread that is to run the block gets NULL at once, and meets the others at its end. */
ENTRY(void *, GOMP_single_copy_start, (void))
{
    const struct runtime *runtime = runtimes_of_caller(ENTRY_SITE);

    if (runtimes_stand_back(runtime))
        return REAL(runtime, GOMP_single_copy_start)();
    regions_begin_uncounted_barrier(SITE);
    void *copied = REAL(runtime, GOMP_single_copy_start)();

    regions_end_barrier();
    if (copied)
        regions_count_barrier(SITE);
    return copied;
}
