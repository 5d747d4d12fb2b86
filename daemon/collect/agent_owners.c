/* Finds which area of an agent's memory a thread had, also after others have taken it over. */
#include "collect/agent_view.h"

#define HIGHEST_TID (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define MOST_PER_SCAN 32768
#define MOST_INDEXED (2 * MOST_PER_SCAN)

bool agent_owners_get(const struct layout_area *shared, uint64_t number, uint32_t *tid,
                      uint64_t *since_ticks)
{
    const struct layout_owner *owner = &shared->owners[number % LAYOUT_OWNERS];

    if (number >= order_observe(&shared->owner_count))
        return false;
    *tid = order_load(&owner->tid);
    *since_ticks = order_load(&owner->since_ticks);
    order_after_copy();
    return order_load(&shared->owner_count) - number < LAYOUT_OWNERS && *tid != 0 &&
           *tid <= HIGHEST_TID;
}

/* The index holds only where to look; the area has the facts, for as long as it remembers. */
static void *pack(uint32_t area, uint64_t number)
{
    return GSIZE_TO_POINTER(number * LAYOUT_AREAS + area);
}

static bool look_up(const struct agent_reader *reader, uint32_t tid, uint32_t *area,
                    uint64_t *number)
{
    void *packed;

    if (!g_hash_table_lookup_extended(reader->owners, GUINT_TO_POINTER(tid), NULL, &packed))
        return false;
    *area = GPOINTER_TO_SIZE(packed) % LAYOUT_AREAS;
    *number = GPOINTER_TO_SIZE(packed) / LAYOUT_AREAS;
    return true;
}

/* Thread ids come round again, and areas are not scanned in time order. */
static bool has_later_owner(const struct agent_reader *reader, uint32_t tid, uint64_t since_ticks)
{
    uint32_t area, known_tid;
    uint64_t number, known_ticks;

    return look_up(reader, tid, &area, &number) &&
           agent_owners_get(agent_view_shared(reader, area), number, &known_tid, &known_ticks) &&
           known_ticks > since_ticks;
}

static void index_area(struct agent_reader *reader, uint32_t index, uint64_t most)
{
    const struct layout_area *shared = agent_view_shared(reader, index);
    struct agent_area_view *area = agent_view_area(reader, index);
    uint64_t count = order_observe(&shared->owner_count);
    uint64_t fresh = count - MIN(count, area->indexed_owners);
    bool missed_some = fresh > most;

    for (uint64_t number = count - MIN(fresh, most); number < count; number++) {
        uint32_t tid;
        uint64_t since_ticks;

        if (!agent_owners_get(shared, number, &tid, &since_ticks)) {
            missed_some = true;
            continue;
        }
        if (missed_some)
            reader->owners_known_from_ticks = MAX(reader->owners_known_from_ticks, since_ticks);
        missed_some = false;
        if (!has_later_owner(reader, tid, since_ticks))
            g_hash_table_insert(reader->owners, GUINT_TO_POINTER(tid), pack(index, number));
    }
    area->indexed_owners = count;
}

/* A thread has its area before its first phase starts, so a time before the last scan needs no new
 * one. That makes about one scan for each pass over the samples, whatever the program does. */
static void update_index(struct agent_reader *reader, uint64_t at_ticks)
{
    if (at_ticks < reader->indexed_at_ticks ||
        order_load(&reader->header->owner_count) == reader->indexed_owner_count)
        return;
    reader->indexed_at_ticks = ticks_now_in_order(reader->source);
    reader->indexed_owner_count = order_observe(&reader->header->owner_count);
    agent_view_find_areas(reader);

    bool start_over = g_hash_table_size(reader->owners) > MOST_INDEXED;
    if (start_over)
        g_hash_table_remove_all(reader->owners);
    for (uint32_t area = 0; area < reader->areas->len; area++) {
        if (start_over)
            agent_view_area(reader, area)->indexed_owners = 0;
        index_area(reader, area, MIN(MOST_PER_SCAN / reader->areas->len, LAYOUT_OWNERS - 1));
    }
}

enum agent_ownership agent_owners_find(struct agent_reader *reader, uint32_t tid, uint64_t at_ticks,
                                       uint32_t *area, uint64_t *number)
{
    uint32_t owner_tid;
    uint64_t since_ticks;

    update_index(reader, at_ticks);
    if (!look_up(reader, tid, area, number))
        return at_ticks < reader->owners_known_from_ticks ? AGENT_OWNED_UNKNOWN : AGENT_OWNED_NONE;

    const struct layout_area *shared = agent_view_shared(reader, *area);
    if (!agent_owners_get(shared, *number, &owner_tid, &since_ticks)) {
        /* Long gone. If it was gone by then too, the id is now some other thread's. */
        uint64_t recent = order_load(&shared->owner_count) - LAYOUT_OWNERS / 2;
        bool gone =
            agent_owners_get(shared, recent, &owner_tid, &since_ticks) && since_ticks <= at_ticks;

        return gone ? AGENT_OWNED_NONE : AGENT_OWNED_UNKNOWN;
    }
    if (at_ticks < since_ticks ||
        (agent_owners_get(shared, *number + 1, &owner_tid, &since_ticks) &&
         since_ticks <= at_ticks))
        return AGENT_OWNED_NONE;
    return AGENT_OWNED_AREA;
}

void agent_reader_thread_exited(struct agent_reader *reader, uint32_t tid, uint64_t time_ns)
{
    uint64_t exit_ticks = agent_clock_ticks_at(reader->clock, reader->source, time_ns), number;
    uint32_t index;

    if (agent_owners_find(reader, tid, exit_ticks, &index, &number) != AGENT_OWNED_AREA ||
        order_load(&reader->header->slots[index].state) != tid)
        return;
    struct agent_area_view *area = agent_view_area(reader, index);
    if (area->dead_owner_count == number + 1)
        return;
    area->dead_owner_count = number + 1;
    area->dead_ticks = exit_ticks;
    area->death_is_news = true;
}
