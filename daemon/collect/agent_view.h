/* What a reader has checked and copied of an agent's memory. Only the reader's files use this. */
#pragma once

#include "collect/agent_clock.h"
#include "collect/agent_reader.h"
#include "layout.h"
#include "order.h"

struct agent_amounts {
    uint64_t calls, wall_ticks, self_ticks, bytes;
};

struct agent_node_view {
    struct phase_path *path; /* NULL for the root */
    uint32_t parent;         /* below its own index, except for the root */
    uint32_t depth;
    struct layout_key key;
    bool is_nested; /* in a node with the same site */
    struct agent_amounts read;
};

struct agent_area_view {
    GArray *nodes; /* struct agent_node_view; the root is always there */
    uint64_t indexed_owners;
    uint64_t first_unread_owner; /* the earliest that may have added to totals not yet read */

    /* An owner that exited without releasing the area: the owner count then, or 0, and when. */
    uint64_t dead_owner_count, dead_ticks;
    bool death_is_news;

    bool searched;
};

struct agent_reader {
    const struct agent_clock *clock;
    enum ticks_source source;
    uint64_t id, created_ns;

    struct layout_header *header;
    const char *mapped_areas; /* moves in agent_view_find_areas() */
    uint32_t area_limit;
    GArray *areas; /* struct agent_area_view, one for each that is mapped */

    GTree *paths; /* a set; not hashed, since the program chooses the names */
    uint32_t node_count;
    uint32_t *allowance, charged;

    GHashTable *owners; /* by tid; see agent_owners.c */
    uint64_t indexed_owner_count, indexed_at_ticks;
    uint64_t owners_known_from_ticks;

    GArray *searched;   /* uint32_t area indices */
    uint32_t next_area; /* where the next reading starts */
    uint64_t read_losses[LAYOUT_LOSSES];
    bool damaged; /* since the last reading */
};

static inline const struct layout_area *agent_view_shared(const struct agent_reader *reader,
                                                          uint32_t area)
{
    return (const struct layout_area *)(reader->mapped_areas + area * LAYOUT_AREA_BYTES);
}

static inline struct agent_area_view *agent_view_area(const struct agent_reader *reader,
                                                      uint32_t area)
{
    return &g_array_index(reader->areas, struct agent_area_view, area);
}

static inline struct agent_node_view *agent_view_node(const struct agent_area_view *area,
                                                      uint32_t node)
{
    return &g_array_index(area->nodes, struct agent_node_view, node);
}

/* Each takes in what the agent has added, as far as it is valid. The second returns how many
 * nodes are known. */
void agent_view_find_areas(struct agent_reader *reader);
uint32_t agent_view_find_nodes(struct agent_reader *reader, uint32_t area);

/* Copies one of an area's owners. False if it is not among those that the area remembers. */
bool agent_owners_get(const struct layout_area *shared, uint64_t number, uint32_t *tid,
                      uint64_t *since_ticks);

enum agent_ownership {
    AGENT_OWNED_NONE,
    AGENT_OWNED_AREA,
    AGENT_OWNED_UNKNOWN,
};

/* Finds the area that a thread had at a time, and its number among that area's owners. */
enum agent_ownership agent_owners_find(struct agent_reader *reader, uint32_t tid, uint64_t at_ticks,
                                       uint32_t *area, uint64_t *number);
