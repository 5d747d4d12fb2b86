#include "collect/ring.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "model/registers.h"
#include "order.h"

/* Rings grow beyond their least size only within this total. */
#define ALL_RINGS_BYTES ((size_t)16 << 20)

#define CACHE_LINE_BYTES 64
#define AHEAD_BYTES 1536

/* The layouts that opener_open_event() asks for, after the header. */
struct sample_body {
    uint64_t id, address;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint64_t rest[]; /* nothing, a period, or a capture */
};

struct trailer {
    uint32_t pid, tid;
    uint64_t time_ns, id;
};

struct task_body {
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct name_body {
    uint32_t pid, tid;
    char name[];
};

struct mapping_body {
    uint32_t pid, tid;
    uint64_t start, size_bytes, offset_bytes;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

/* Records are multiples of 8 bytes, so no word is split by the ring's end. */
static const void *ring_at(const struct ring *ring, uint64_t position)
{
    return (const char *)ring->page + ring->page->data_offset +
           (position & (ring->page->data_size - 1));
}

/* Finds the next record's time, and says whether it is due. */
static bool ring_peek(struct ring *ring, uint64_t until_ns)
{
    if (ring->tail == ring->head)
        return false;
    const struct perf_event_header *header = ring_at(ring, ring->tail);
    size_t time_bytes =
        header->type == PERF_RECORD_SAMPLE
            ? sizeof *header + offsetof(struct sample_body, time_ns)
            : header->size - sizeof(struct trailer) + offsetof(struct trailer, time_ns);

    ring->next_ns = *(const uint64_t *)ring_at(ring, ring->tail + time_bytes);
    return ring->next_ns < until_ns;
}

/* Each part of a call chain starts with a mark and the address at which it was interrupted. */
static struct words returns_after(struct words chain, uint64_t mark)
{
    size_t first = 0, end;

    while (first < chain.count && chain.at[first] != mark)
        first++;
    end = first = MIN(first + 2, chain.count);
    while (end < chain.count && chain.at[end] < PERF_CONTEXT_MAX &&
           chain.at[end - 1] < PERF_CONTEXT_MAX)
        end++;
    return (struct words){ chain.at + first, end - first };
}

static void decode_capture(const uint64_t *next, bool is_in_kernel, struct capture *capture)
{
    struct words chain = { next + 1, *next };

    next = chain.at + chain.count;
    uint64_t abi = *next++;

    *capture = (struct capture){
        .kernel_returns = returns_after(chain, PERF_CONTEXT_KERNEL),
        .linked_returns = returns_after(chain, PERF_CONTEXT_USER),
        .is_in_kernel = is_in_kernel,
        .has_user_part = abi != PERF_SAMPLE_REGS_ABI_NONE,
    };
    if (abi != PERF_SAMPLE_REGS_ABI_64)
        return;
    capture->registers = (struct words){ next, REGISTERS };
    next += REGISTERS;
    /* The room for the stack is followed by how much of it was filled. */
    size_t room_words = *next++ / sizeof *next;

    capture->stack = (struct words){ next, room_words ? next[room_words] / sizeof *next : 0 };
}

/* What a record refers to, beyond the ring. */
union extras {
    char path[PATH_MAX];
    struct capture capture;
};

static bool decode_sample(const struct perf_event_header *header, struct capture *capture,
                          struct record *record)
{
    const struct sample_body *body = (const void *)(header + 1);
    unsigned mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    size_t rest_words = (header->size - sizeof *header - sizeof *body) / sizeof *body->rest;

    record->kind = RECORD_SAMPLE;
    record->event_id = body->id;
    record->pid = body->pid;
    record->tid = body->tid;
    record->sample.is_kernel = mode == PERF_RECORD_MISC_KERNEL;
    /* An address in a virtual machine means nothing in the process that runs it. */
    record->sample.address =
        record->sample.is_kernel || mode == PERF_RECORD_MISC_USER ? body->address : 0;
    record->sample.period = rest_words == 1 ? *body->rest : 0;
    record->sample.capture = rest_words > 1 ? capture : NULL;
    if (record->sample.capture)
        decode_capture(body->rest, mode != PERF_RECORD_MISC_USER, capture);
    return true;
}

static void decode_mapping(const struct mapping_body *body, char *path, struct record *record)
{
    static const char deleted[] = " (deleted)";

    g_strlcpy(path, strcmp(body->path, "//anon") ? body->path : "", PATH_MAX);
    if (g_str_has_suffix(path, deleted))
        path[strlen(path) - strlen(deleted)] = '\0';
    record->kind = RECORD_MAPPING;
    record->mapping = (struct mapping_facts){
        .start = body->start,
        .end = body->start + body->size_bytes,
        .offset_bytes = body->offset_bytes,
        .device = makedev(body->major, body->minor),
        .inode = body->inode,
        .path = path,
    };
}

static bool decode(const struct perf_event_header *header, union extras *extras,
                   struct record *record)
{
    if (header->type == PERF_RECORD_SAMPLE)
        return decode_sample(header, &extras->capture, record);

    const void *body = header + 1;
    const struct trailer *trailer =
        (const void *)((const char *)header + header->size - sizeof *trailer);
    const struct task_body *task = body;
    const struct name_body *name = body;

    record->event_id = trailer->id;
    record->pid = name->pid;
    record->tid = name->tid;
    switch (header->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->kind = header->type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
        record->tid = task->tid;
        record->parent_pid = task->parent_pid;
        record->parent_tid = task->parent_tid;
        return true;
    case PERF_RECORD_COMM:
        record->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_RENAME;
        record->name = name->name;
        return true;
    case PERF_RECORD_MMAP2:
        decode_mapping(body, extras->path, record);
        return true;
    case PERF_RECORD_LOST:
        record->kind = RECORD_LOST;
        record->lost = ((const uint64_t *)body)[1];
        return true;
    case PERF_RECORD_LOST_SAMPLES:
        record->kind = RECORD_LOST;
        record->lost = ((const uint64_t *)body)[0];
        return true;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        record->kind = header->type == PERF_RECORD_THROTTLE ? RECORD_THROTTLE : RECORD_UNTHROTTLE;
        return true;
    default:
        return false;
    }
}

/* Records are written by other CPUs, long before they are read. After a clock sample, the next is
 * likely another: its start, with the top of its stack, and its last word. */
static void fetch_ahead(const struct ring *ring, uint64_t next, size_t size_bytes)
{
    if (size_bytes < AHEAD_BYTES)
        return;
    for (size_t at = 0; at < AHEAD_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch(ring_at(ring, next + at));
    __builtin_prefetch(ring_at(ring, next + size_bytes - sizeof next));
}

static void ring_deliver(struct ring *ring, ring_callback *callback, void *data)
{
    static uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)];
    union extras extras;
    const struct perf_event_header *header = ring_at(ring, ring->tail);
    size_t size_bytes = header->size;
    size_t room_bytes = ring->page->data_size - (ring->tail & (ring->page->data_size - 1));
    struct record record;

    if (size_bytes > room_bytes) {
        memcpy(joined, header, room_bytes);
        memcpy((char *)joined + room_bytes, ring_at(ring, 0), size_bytes - room_bytes);
        header = (const void *)joined;
    }
    fetch_ahead(ring, ring->tail + size_bytes, size_bytes);
    record.time_ns = ring->next_ns;
    if (decode(header, &extras, &record))
        callback(ring->owner, &record, data);
    ring->tail += size_bytes;
}

static void sift_down(struct ring **heap, size_t count, size_t at)
{
    struct ring *moving = heap[at];

    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1]->next_ns < heap[child]->next_ns;
        if (heap[child]->next_ns >= moving->next_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

void ring_merge(struct ring **rings, size_t count, uint64_t until_ns, ring_callback *callback,
                void *data)
{
    struct ring **heap = g_newa(struct ring *, count + 1);
    size_t due = 0;

    for (size_t i = 0; i < count; i++) {
        rings[i]->head = order_observe((_Atomic uint64_t *)&rings[i]->page->data_head);
        if (ring_peek(rings[i], until_ns))
            heap[due++] = rings[i];
    }
    for (size_t i = due / 2; i-- > 0;)
        sift_down(heap, due, i);
    while (due) {
        struct ring *ring = heap[0];

        ring_deliver(ring, callback, data);
        if (!ring_peek(ring, until_ns)) {
            order_publish((_Atomic uint64_t *)&ring->page->data_tail, ring->tail);
            heap[0] = heap[--due];
        }
        sift_down(heap, due, 0);
    }
}

size_t ring_choose_bytes(unsigned rate_hz, unsigned cpus, bool is_daemon)
{
    /* Half a mebibyte is all that an ordinary user may be sure to lock. */
    size_t size_bytes = is_daemon ? 1 << 20 : 1 << 19;

    /* Waking up costs as much as dozens of samples, and with few CPUs there are few to share it. */
    while (size_bytes * cpus * 2 <= ALL_RINGS_BYTES &&
           size_bytes < rate_hz * CAPTURE_STACK_MAX_BYTES / 2)
        size_bytes *= 2;
    return size_bytes;
}

size_t ring_stack_bytes(size_t ring_bytes)
{
    return MIN(CAPTURE_STACK_MAX_BYTES, ring_bytes / 8);
}
