#include "collect/ring.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "order.h"

/* The layouts that opener_open_event() asks for, after the header. */
struct sample_body {
    uint64_t id, address;
    uint32_t pid, tid;
    uint64_t time_ns, period;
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

static bool decode_sample(const struct perf_event_header *header, struct record *record)
{
    const struct sample_body *body = (const void *)(header + 1);
    unsigned mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;

    record->kind = RECORD_SAMPLE;
    record->event_id = body->id;
    record->pid = body->pid;
    record->tid = body->tid;
    record->sample.is_kernel = mode == PERF_RECORD_MISC_KERNEL;
    /* An address in a virtual machine means nothing in the process that runs it. */
    record->sample.address =
        record->sample.is_kernel || mode == PERF_RECORD_MISC_USER ? body->address : 0;
    record->sample.period = header->size >= sizeof *header + sizeof *body ? body->period : 0;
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

static bool decode(const struct perf_event_header *header, char *path, struct record *record)
{
    if (header->type == PERF_RECORD_SAMPLE)
        return decode_sample(header, record);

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
        decode_mapping(body, path, record);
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

static void ring_deliver(struct ring *ring, ring_callback *callback, void *data)
{
    uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)];
    char path[PATH_MAX];
    const struct perf_event_header *header = ring_at(ring, ring->tail);
    size_t size_bytes = header->size;
    size_t room_bytes = ring->page->data_size - (ring->tail & (ring->page->data_size - 1));
    struct record record;

    if (size_bytes > room_bytes) {
        memcpy(joined, header, room_bytes);
        memcpy((char *)joined + room_bytes, ring_at(ring, 0), size_bytes - room_bytes);
        header = (const void *)joined;
    }
    record.time_ns = ring->next_ns;
    if (decode(header, path, &record))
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
