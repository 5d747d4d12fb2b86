/* Wraps GCC's entry points that create tasks. The runtime keeps a copy of each task's data, so the
 * wrapper puts a header before the data, and the task's body and site travel in that. */
#include <alloca.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "regions.h"
#include "runtimes.h"

#define FLAG_REDUCTION (1U << 12)
#define FLAG_DETACH (1U << 13)
#define MOST_STACK_BYTES 2048

struct header {
    /* The runtime takes these for the start of the data. It puts a detached task's event in the
     * first, or a loop's bounds in the first two, and reads a loop's reductions from the third. */
    uint64_t words[3];
    void (*body)(void *data);
    const void *site;
    uint32_t data_offset_bytes;
    uint16_t words_before_copy, words_before_body; /* how many to pass on to the data, and when */
};

/* For data with a copy function, such as C++ objects, which stays where it is until then. */
struct source {
    struct header header;
    void (*copy)(void *to, void *from);
    void *data;
};

RUNS_PROGRAM static void phasor_gomp_run_task(void *task)
{
    const struct header *header = task;
    uint64_t *data = (uint64_t *)((char *)task + header->data_offset_bytes);

    for (unsigned i = 0; i < header->words_before_body; i++)
        data[i] = header->words[i];
    struct task former = regions_switch_task((struct task){ (uintptr_t)task, header->site }, true);

    header->body(data);
    regions_switch_task(former, false);
}

RUNS_PROGRAM static void phasor_gomp_run_copy(void *task, void *from)
{
    const struct source *source = from;

    *(struct header *)task = source->header;
    memcpy(source->data, source->header.words, source->header.words_before_copy * sizeof(uint64_t));
    source->copy((char *)task + source->header.data_offset_bytes, source->data);
}

/* The arguments that differ between the program's call and the wrapper's. */
struct parcel {
    void (*body)(void *);
    void *data;
    void (*copy)(void *, void *);
    long size_bytes, align_bytes;
};

#define PARCEL(parcel)                                                                             \
    (parcel).body, (parcel).data, (parcel).copy, (parcel).size_bytes, (parcel).align_bytes

static struct header header_for(const struct parcel *given, const void *site, unsigned flags,
                                bool is_loop)
{
    struct header header = { .body = given->body, .site = site ?: (const char *)given->body + 1 };
    bool has_event = flags & FLAG_DETACH && given->data;

    header.data_offset_bytes = (sizeof header + given->align_bytes - 1) & -given->align_bytes;
    header.words_before_copy = has_event && given->copy;
    header.words_before_body = is_loop ? 2 : has_event && !given->copy;
    if (is_loop && flags & FLAG_REDUCTION)
        header.words[2] = ((const uint64_t *)given->data)[2];
    return header;
}

/* A copy function of the wrapper's own would be simpler, but libgomp then runs cancelled tasks, and
 * puts all of an undeferred loop's tasks on the stack at once. */
static size_t room_bytes(const struct parcel *given, const struct header *header)
{
    return given->copy
               ? sizeof(struct source)
               : header->data_offset_bytes + (size_t)(given->size_bytes + given->align_bytes);
}

static void *allocate(size_t size_bytes)
{
    int saved_errno = errno;
    void *room = malloc(size_bytes);

    errno = saved_errno;
    return room;
}

/* Without room, the task goes unrecorded. */
static struct parcel pack(const struct parcel *given, const struct header *header, char *room)
{
    struct parcel packed = { phasor_gomp_run_task, room, NULL,
                             header->data_offset_bytes + given->size_bytes,
                             given->align_bytes > 8 ? given->align_bytes : 8 };

    if (!room)
        return *given;
    if (given->copy) {
        *(struct source *)room = (struct source){ *header, given->copy, given->data };
        packed.copy = phasor_gomp_run_copy;
        return packed;
    }
    packed.data = room += -(uintptr_t)room & (given->align_bytes - 1);
    *(struct header *)room = *header;
    if (given->size_bytes)
        memcpy(room + header->data_offset_bytes, given->data, given->size_bytes);
    return packed;
}

#define TASK_ARGUMENTS body, data, copy, size_bytes, align_bytes

#define TASKS(name, parameters, rest, is_loop)                                                     \
    __attribute__((noinline)) static void record_##name(const struct runtime *runtime,             \
                                                        const void *site, ENTRY_LIST parameters)   \
    {                                                                                              \
        struct parcel given = { TASK_ARGUMENTS };                                                  \
        struct header header = header_for(&given, site, flags, is_loop);                           \
        size_t bytes = room_bytes(&given, &header);                                                \
        char *large = bytes > MOST_STACK_BYTES ? allocate(bytes) : NULL;                           \
        struct parcel packed =                                                                     \
            pack(&given, &header, bytes > MOST_STACK_BYTES ? large : alloca(bytes));               \
                                                                                                   \
        REAL(runtime, name)(PARCEL(packed), ENTRY_LIST rest);                                      \
        free(large);                                                                               \
    }                                                                                              \
    ENTRY(void, name, parameters)                                                                  \
    {                                                                                              \
        const struct runtime *runtime = runtimes_of_caller(body);                                  \
                                                                                                   \
        if (runtimes_stand_back(runtime))                                                          \
            return REAL(runtime, name)(TASK_ARGUMENTS, ENTRY_LIST rest);                           \
        record_##name(runtime, runtimes_site(ENTRY_SITE), TASK_ARGUMENTS, ENTRY_LIST rest);        \
    }

/* Older compilers pass fewer arguments, and set no flag that makes the runtime read the rest. */
TASKS(GOMP_task, (TASK, bool defer, unsigned flags, void **depend, int priority, void *event),
      (defer, flags, depend, priority, event), false)
TASKS(GOMP_taskloop, (TASKLOOP(long)), (flags, tasks, priority, start, end, step), true)
TASKS(GOMP_taskloop_ull, (TASKLOOP(unsigned long long)), (flags, tasks, priority, start, end, step),
      true)
