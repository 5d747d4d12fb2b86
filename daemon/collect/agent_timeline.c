/* Finds the phase that a thread was in at a time, from its ring and its open phases. */
#include "collect/agent_view.h"

#define TRIES 4
/* A ring's pace is judged by its latest entries, so that a sudden burst shows. */
#define PACE_ENTRIES 4096

static uint64_t entry_ticks(const struct layout_area *shared, uint64_t position)
{
    return order_load(&shared->ring.ticks[position % LAYOUT_RING_ENTRIES]);
}

/* Given that the last of count entries is later than at_ticks. Entries that are overwritten during
 * the search look late, which only sends it further back, where the check at the end finds it. */
static bool search_ring(const struct layout_area *shared, uint64_t count, uint64_t at_ticks,
                        uint32_t *node)
{
    uint64_t oldest = count - MIN(count, LAYOUT_RING_SAFE_ENTRIES);
    uint64_t low = oldest, high = count - 1;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (entry_ticks(shared, middle) <= at_ticks)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == oldest && oldest > 0)
        return false;

    uint64_t found = low > 0 ? low - 1 : 0;
    uint32_t entry = order_load(&shared->ring.entries[found % LAYOUT_RING_ENTRIES]);
    *node = low > 0 ? entry & LAYOUT_ENTRY_NODE : LAYOUT_ROOT;
    order_after_copy();
    return order_load(&shared->entry_count) - found <= LAYOUT_RING_SAFE_ENTRIES;
}

static bool is_known(struct agent_reader *reader, uint32_t index, uint32_t node)
{
    if (node < agent_view_area(reader, index)->nodes->len ||
        node < agent_view_find_nodes(reader, index))
        return true;
    reader->damaged = true;
    return false;
}

/* With no later entry in the ring, what was open then still is: the innermost that had begun. */
static bool search_open_nodes(struct agent_reader *reader, uint32_t index, uint64_t at_ticks,
                              uint32_t *node)
{
    const struct layout_area *shared = agent_view_shared(reader, index);
    bool is_idle = at_ticks >= layout_idle_since_ticks(order_observe(&shared->team));

    *node = is_idle ? LAYOUT_ROOT : order_observe(&shared->innermost);
    if (!is_known(reader, index, *node))
        return false;
    while (*node != LAYOUT_ROOT && order_load(&shared->nodes[*node].start_ticks) > at_ticks)
        *node = agent_view_node(agent_view_area(reader, index), *node)->parent;
    return true;
}

static bool find_node(struct agent_reader *reader, uint32_t index, uint64_t at_ticks,
                      uint32_t *node)
{
    const struct layout_area *shared = agent_view_shared(reader, index);

    /* An entry that arrives meanwhile is nearly always later than at_ticks, and settles it. */
    for (int try = 0; try < TRIES; try++) {
        uint64_t count = order_observe(&shared->entry_count);

        if (count > 0 && entry_ticks(shared, count - 1) > at_ticks)
            return search_ring(shared, count, at_ticks, node) && is_known(reader, index, *node);
        if (!search_open_nodes(reader, index, at_ticks, node))
            return false;
        order_after_copy();
        if (order_load(&shared->entry_count) == count)
            return true;
    }
    return false;
}

static bool was_logging(const struct layout_header *header, uint64_t at_ticks)
{
    return order_load(&header->announced) || at_ticks >= order_load(&header->wanted_since_ticks);
}

bool agent_reader_place(struct agent_reader *reader, uint32_t tid, uint64_t time_ns,
                        struct phase_path **path, uint64_t *site)
{
    uint64_t at_ticks = agent_clock_ticks_at(reader->clock, reader->source, time_ns), number;
    uint32_t index, node;
    enum agent_ownership ownership = agent_owners_find(reader, tid, at_ticks, &index, &number);

    *path = NULL;
    if (ownership != AGENT_OWNED_AREA)
        return ownership == AGENT_OWNED_NONE;

    struct agent_area_view *area = agent_view_area(reader, index);
    if (area->dead_owner_count == number + 1 && at_ticks > area->dead_ticks)
        return true;
    if (!area->searched)
        g_array_append_val(reader->searched, index);
    area->searched = true;
    if (!was_logging(reader->header, at_ticks) || !find_node(reader, index, at_ticks, &node))
        return false;
    *path = agent_view_node(area, node)->path;
    for (; site && !*site && node != LAYOUT_ROOT; node = agent_view_node(area, node)->parent)
        *site = agent_view_node(area, node)->key.site;
    return true;
}

static uint64_t reach_ns(const struct agent_reader *reader, const struct layout_area *shared)
{
    uint64_t count = order_observe(&shared->entry_count);
    uint64_t recent = MIN(count, PACE_ENTRIES);

    if (recent == 0)
        return UINT64_MAX;
    uint64_t since_ticks = entry_ticks(shared, count - recent);
    uint64_t now_ticks = ticks_now_in_order(reader->source);
    if (since_ticks > now_ticks)
        return UINT64_MAX;
    uint64_t span_ns = agent_clock_span_ns(reader->clock, reader->source, now_ticks - since_ticks);
    return MIN(span_ns, UINT64_MAX / LAYOUT_RING_SAFE_ENTRIES) * LAYOUT_RING_SAFE_ENTRIES / recent;
}

uint64_t agent_reader_take_reach_ns(struct agent_reader *reader)
{
    uint64_t shortest_ns = UINT64_MAX;

    for (guint i = 0; i < reader->searched->len; i++) {
        uint32_t index = g_array_index(reader->searched, uint32_t, i);
        uint64_t area_reach_ns = reach_ns(reader, agent_view_shared(reader, index));

        shortest_ns = MIN(shortest_ns, area_reach_ns);
        agent_view_area(reader, index)->searched = false;
    }
    g_array_set_size(reader->searched, 0);
    return shortest_ns;
}
