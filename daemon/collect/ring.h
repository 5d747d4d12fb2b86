/* Reads perf rings in place, and merges their records into one stream in time order. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>

#include "collect/capture.h"

enum record_kind {
    RECORD_SAMPLE,
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_RENAME,
    RECORD_MAPPING,
    RECORD_EXIT,
    RECORD_LOST,
    RECORD_THROTTLE,
    RECORD_UNTHROTTLE,
};

/* Its strings and its capture last until the callback returns. */
struct record {
    enum record_kind kind;
    uint64_t time_ns;
    uint64_t event_id; /* the kernel's */
    uint32_t pid, tid;
    union {
        struct {
            uint64_t address;
            uint64_t period; /* or 0, if the event does not sample it */
            bool is_kernel;
            const struct capture *capture; /* or NULL */
        } sample;
        struct {
            uint32_t parent_pid, parent_tid;
        };
        const char *name;
        struct mapping_facts mapping;
        uint64_t lost;
    };
};

/* Starts as zeros but for the first two fields. */
struct ring {
    struct perf_event_mmap_page *page;
    void *owner;
    uint64_t head, tail, next_ns;
};

typedef void ring_callback(void *owner, const struct record *record, void *data);

/* Hands over every record from before until_ns, and leaves later ones in their rings. One thread
 * at a time may call it. */
void ring_merge(struct ring **rings, size_t count, uint64_t until_ns, ring_callback *callback,
                void *data);

/* The size to try first for each of that many rings. A clock sample takes room for its whole copy
 * of the stack, however little of that is filled. */
size_t ring_choose_bytes(unsigned rate_hz, unsigned cpus, bool is_daemon);
size_t ring_stack_bytes(size_t ring_bytes);
