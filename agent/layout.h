/* The memory that an agent shares with collectors: a header, then one area for each thread.
 *
 * An area has one writer at a time. When its thread exits, a later thread takes it over and adds
 * to the same totals, so they only ever grow and a reader never has to acknowledge anything.
 * Programs outlive upgrades: any change here but a field added in padding needs a new version. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAYOUT_MAGIC UINT64_C(0x0a01726f73616870) /* "phasor\1\n" */
#define LAYOUT_VERSION 1

/* Parts start at multiples of the largest page size, so that each can be mapped by itself. */
#define LAYOUT_PAGE_BYTES ((size_t)64 << 10)
#define LAYOUT_HEADER_BYTES (2 * LAYOUT_PAGE_BYTES)
#define LAYOUT_AREA_BYTES (32 * LAYOUT_PAGE_BYTES)

enum {
    LAYOUT_AREAS = 4096,
    LAYOUT_DEPTH = 256,
    LAYOUT_AREA_NODES = 8192,
    LAYOUT_AREA_PEER_NODES = 6144, /* beyond this, no total is added for a peer */
    LAYOUT_PROCESS_NODES = 262144,
    LAYOUT_NAME_BYTES = 256, /* with its NUL */
    LAYOUT_AREA_NAME_BYTES = 256 << 10,
    LAYOUT_OWNERS = 1024,
    LAYOUT_RING_ENTRIES = 32768,
    /* One end logs up to LAYOUT_DEPTH begins before it publishes the count, so the oldest entries
     * may already be overwritten. */
    LAYOUT_RING_SAFE_ENTRIES = LAYOUT_RING_ENTRIES - 2 * LAYOUT_DEPTH,
    LAYOUT_GUESSES = 1024,
    LAYOUT_KEYED_GUESSES = 4096,
    LAYOUT_BUCKETS = 4096,
};

enum layout_loss {
    LAYOUT_LOSS_TOO_DEEP,
    LAYOUT_LOSS_TOO_MANY,
    LAYOUT_LOSS_NO_THREAD,
    LAYOUT_LOSS_UNMATCHED_END,
    LAYOUT_LOSS_PEER,
    LAYOUT_LOSS_NOTICES, /* the first enum phasor_notice */
    LAYOUT_LOSSES = LAYOUT_LOSS_NOTICES + 2
};

enum layout_origin {
    LAYOUT_USER,
    LAYOUT_ANNOTATION, /* named by the program, but ended as a span is */
    LAYOUT_SPAN,
    LAYOUT_CALL,
    LAYOUT_MESSAGE, /* one of its parent's messages. It is never open */
    LAYOUT_ORIGINS
};

static inline bool layout_is_named_by_program(enum layout_origin origin)
{
    return origin <= LAYOUT_ANNOTATION;
}

/* 0 is no message, 1 an empty one, and 2 + n one of 2^n bytes or more, up to twice that. */
static inline uint16_t layout_size_class(int64_t bytes)
{
    return bytes > 0 ? 65 - __builtin_clzll(bytes) : bytes == 0;
}

/* With a parent and a name, what tells one total from another. */
struct layout_key {
    uint64_t site;       /* the caller's address, or 0 */
    int32_t peer;        /* or -1 */
    uint16_t size_class; /* or 0 */
    uint16_t origin;
};

/* Node 0 of an area is "outside any phase". */
#define LAYOUT_ROOT 0

/* One total. Nodes form a tree in which a parent comes before its children, and the open ones
 * are one chain from the root, so self time is a node's time less its children's. To end a phase
 * out of order, a writer closes the chain down to it and opens the rest again under its parent,
 * without counting calls. */
struct layout_node {
    _Alignas(64) _Atomic uint64_t timer; /* see layout_timer_ticks() */
    _Atomic uint64_t calls, bytes;
    _Atomic uint64_t start_ticks, object; /* of the latest call */

    /* Fixed once the node is counted. */
    uint32_t parent;
    uint32_t name_offset;
    uint16_t name_bytes; /* without its NUL */
    uint16_t depth;
    /* The writer's own. */
    uint16_t next_guess, next_in_bucket;
    /* Fixed too. */
    struct layout_key key;
    const char *literal; /* the writer's own: where a wrapper last had the name */

    /* How much of the totals is from the area's earlier owners. */
    _Atomic uint64_t earlier_calls, earlier_ticks, earlier_bytes;
};

/* A timer holds twice the ticks of the finished calls, and while a call is open, 1 less twice its
 * start as well. Being one word, it is right wherever its writer is preempted or killed. */
static inline uint64_t layout_timer_step(uint64_t now_ticks)
{
    return 2 * now_ticks - 1; /* subtracted to open, added to close */
}

static inline bool layout_timer_is_open(uint64_t timer)
{
    return timer & 1;
}

/* Negative if an open call started long enough after now_ticks. */
static inline int64_t layout_timer_ticks(uint64_t timer, uint64_t now_ticks)
{
    return (int64_t)(layout_timer_is_open(timer) ? timer + layout_timer_step(now_ticks) : timer) /
           2;
}

/* A ring entry says which node was innermost from a time on. */
#define LAYOUT_ENTRY_NODE 0x00ffffffU
#define LAYOUT_ENTRY_BEGIN 0x01000000U  /* the node opened; otherwise its child closed */
#define LAYOUT_ENTRY_OBJECT 0x02000000U /* `objects` has what it opened on */

/* Entries are in time order. A begin is logged only when that phase, or one inside it, ends after
 * brief_ticks or more; until then the open nodes show it. The columns are apart so that a search
 * reads only times, and a program without objects never touches their pages. */
struct layout_ring {
    _Atomic uint64_t ticks[LAYOUT_RING_ENTRIES];
    _Atomic uint32_t entries[LAYOUT_RING_ENTRIES];
    _Atomic uint64_t objects[LAYOUT_RING_ENTRIES];
};

struct layout_owner {
    _Atomic uint64_t since_ticks;
    _Atomic uint32_t tid;
};

struct layout_area {
    _Atomic uint32_t innermost;
    _Atomic uint32_t node_count;
    _Atomic uint64_t entry_count;
    _Atomic uint64_t owner_count; /* owner n is at n % LAYOUT_OWNERS */
    /* Equals owner_count once the nodes' earlier_ fields are set. Until then, the latest owner has
     * added nothing. */
    _Atomic uint64_t settled_owner_count;

    /* The writer's own. */
    uint64_t released_ticks;
    uint32_t used_name_bytes;
    uint32_t logged_depth; /* how many of the open nodes have their begin in the ring */
    uint16_t guesses[LAYOUT_GUESSES];
    uint16_t keyed_guesses[LAYOUT_KEYED_GUESSES];
    uint16_t buckets[LAYOUT_BUCKETS];

    struct layout_owner owners[LAYOUT_OWNERS];
    _Atomic uint64_t team; /* see layout_idle_since_ticks() */
    struct layout_node nodes[LAYOUT_AREA_NODES];
    char names[LAYOUT_AREA_NAME_BYTES];
    struct layout_ring ring;
};

#define LAYOUT_TEAM_AT_WORK (UINT64_C(1) << 63)

/* A worker cannot end a parallel region's phases, because it sleeps on until the next region. So
 * its word `team` holds LAYOUT_TEAM_AT_WORK with the region's object, and the region's starter
 * replaces that with the time at which the open phases stopped. Otherwise the word is 0. */
static inline uint64_t layout_idle_since_ticks(uint64_t team)
{
    return team == 0 || team & LAYOUT_TEAM_AT_WORK ? UINT64_MAX : team;
}

#define LAYOUT_SLOT_FREE (UINT64_C(1) << 63)

/* Who has an area. */
struct layout_slot {
    /* Its owner's tid, or LAYOUT_SLOT_FREE with the time in ns until which it should rest. */
    _Atomic uint64_t state;
    struct layout_area *_Atomic area; /* the writer's own */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps cache lines apart. */
struct layout_header {
    _Atomic uint64_t magic; /* set last */
    uint32_t version;       /* every version starts with these two */
    uint32_t ticks_source;
    uint64_t id;
    uint64_t created_ns;
    uint32_t area_limit;

    /* Transitions are logged while either of these is not 0. The agent sets the first, and clears
     * it if no collector took the descriptor. The second is all that readers write. */
    _Atomic uint32_t announced;
    _Atomic uint64_t wanted_since_ticks;
    /* Threads notice a change at their next end that is not brief. Raising it can cost open phases
     * their end in the ring. */
    _Atomic uint64_t brief_ticks;

    _Alignas(64) _Atomic uint32_t area_count;
    _Atomic uint32_t node_count;
    _Atomic uint64_t owner_count; /* over all areas: tells a reader when to look for new owners */
    _Atomic uint64_t losses[LAYOUT_LOSSES];

    _Alignas(64) struct layout_slot slots[LAYOUT_AREAS];
};

/* Also the size of a memory with that many areas. */
static inline size_t layout_area_offset(size_t index)
{
    return LAYOUT_HEADER_BYTES + index * LAYOUT_AREA_BYTES;
}

_Static_assert(sizeof(struct layout_header) <= LAYOUT_HEADER_BYTES, "the header fits");
_Static_assert(sizeof(struct layout_area) <= LAYOUT_AREA_BYTES, "an area fits");
_Static_assert(LAYOUT_AREA_NODES <= UINT16_MAX, "guesses and buckets hold node numbers");
_Static_assert(sizeof(struct layout_node) == 128 && offsetof(struct layout_header, slots) == 192 &&
                   sizeof(struct layout_area) == 2000960,
               "a changed layout needs a new LAYOUT_VERSION");
