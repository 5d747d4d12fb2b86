/* Reads an agent's totals, and reports what each has grown by.
 *
 * The writer is never stopped or waited for. Each figure taken from it is instead one that the
 * truth has already reached, so what a reading misses, the next one adds. */
#include "collect/agent_view.h"
#include "collect/clocks.h"
#include "phasor_runtime.h"

#define TRIES 3
#define LARGEST_COUNT (UINT64_C(1) << 60)

/* A cursor's entry is a kind, an area and a number within those. */
enum entry_kind {
    ENTRY_NODE,
    ENTRY_LOSS,  /* calls is the count */
    ENTRY_DEATH, /* calls is the area's dead_owner_count, and wall_ticks its dead_ticks */
};

static const enum loss_kind loss_kinds[LAYOUT_LOSSES] = {
    [LAYOUT_LOSS_TOO_DEEP] = LOSS_PHASES_TOO_DEEP,
    [LAYOUT_LOSS_TOO_MANY] = LOSS_PHASES_TOO_MANY,
    [LAYOUT_LOSS_NO_THREAD] = LOSS_PHASES_NO_THREAD,
    [LAYOUT_LOSS_UNMATCHED_END] = LOSS_UNMATCHED_ENDS,
    [LAYOUT_LOSS_PEER] = LOSS_PEERS,
    [LAYOUT_LOSS_NOTICES + PHASOR_UNWRAPPED_MPI] = LOSS_UNWRAPPED_MPI,
    [LAYOUT_LOSS_NOTICES + PHASOR_UNWRAPPED_SHMEM] = LOSS_UNWRAPPED_SHMEM,
};

struct node_copy {
    uint64_t timer, start_ticks;
    struct agent_amounts all, earlier;
};

struct area_copy {
    GArray *nodes; /* struct node_copy */
    uint64_t before_ticks, after_ticks, idle_since_ticks;
    uint64_t owner_count;
    bool settled, released;
    bool steady; /* it kept its owner while it was copied */
};

static struct node_copy *copied_node(const struct area_copy *copy, uint32_t node)
{
    return &g_array_index(copy->nodes, struct node_copy, node);
}

static uint64_t less(uint64_t value, uint64_t amount)
{
    return value - MIN(value, amount);
}

static void add_cursor(const struct agent_reader *reader, enum entry_kind kind, uint32_t area,
                       uint32_t number, struct agent_amounts amounts, struct agent_reading *reading)
{
    struct phase_cursor cursor = {
        .agent = reader->id,
        .entry = (uint64_t)kind << 32 | area << 16 | number,
        .calls = amounts.calls,
        .wall_ticks = amounts.wall_ticks,
        .self_ticks = amounts.self_ticks,
        .bytes = amounts.bytes,
    };

    g_array_append_val(reading->cursors, cursor);
}

static void copy_node(const struct layout_node *shared, struct node_copy *copy)
{
    copy->timer = order_observe(&shared->timer);
    copy->start_ticks = order_load(&shared->start_ticks);
    copy->all = (struct agent_amounts){ .calls = order_load(&shared->calls),
                                        .bytes = order_load(&shared->bytes) };
    copy->earlier = (struct agent_amounts){ .calls = order_load(&shared->earlier_calls),
                                            .wall_ticks = order_load(&shared->earlier_ticks),
                                            .bytes = order_load(&shared->earlier_bytes) };
}

/* Parents are copied before their children, new children included, so a child's time is never
 * missing from what is taken off its parent's. */
static void copy_area(struct agent_reader *reader, uint32_t index, struct area_copy *copy)
{
    const struct layout_area *shared = agent_view_shared(reader, index);
    uint32_t copied = LAYOUT_ROOT + 1;

    copy->owner_count = order_observe(&shared->owner_count);
    copy->settled = order_observe(&shared->settled_owner_count) == copy->owner_count;
    copy->released = order_observe(&reader->header->slots[index].state) & LAYOUT_SLOT_FREE;
    uint32_t count = agent_view_find_nodes(reader, index);
    g_array_set_size(copy->nodes, count);
    copy->before_ticks = ticks_now_in_order(reader->source);
    copy->idle_since_ticks = layout_idle_since_ticks(order_observe(&shared->team));
    while (copied < count) {
        g_array_set_size(copy->nodes, count);
        for (; copied < count; copied++)
            copy_node(&shared->nodes[copied], copied_node(copy, copied));
        count = agent_view_find_nodes(reader, index);
    }
    copy->after_ticks = ticks_now_in_order(reader->source);
    order_after_copy();
    copy->steady = order_load(&shared->owner_count) == copy->owner_count;
}

static uint64_t timer_ticks(uint64_t timer, uint64_t now_ticks)
{
    int64_t ticks = layout_timer_ticks(timer, now_ticks);

    return MAX(ticks, 0);
}

/* An open node is timed to before the copy, but taken off its parent to after it. */
static void work_out_times(const struct agent_area_view *area, struct area_copy *copy,
                           uint64_t end_ticks)
{
    for (uint32_t index = LAYOUT_ROOT + 1; index < copy->nodes->len; index++) {
        struct node_copy *node = copied_node(copy, index);
        struct node_copy *parent = copied_node(copy, agent_view_node(area, index)->parent);

        node->all.wall_ticks = timer_ticks(node->timer, MIN(copy->before_ticks, end_ticks));
        node->all.self_ticks = node->all.wall_ticks;
        node->earlier.self_ticks = node->earlier.wall_ticks;
        parent->all.self_ticks = less(parent->all.self_ticks,
                                      timer_ticks(node->timer, MIN(copy->after_ticks, end_ticks)));
        parent->earlier.self_ticks = less(parent->earlier.self_ticks, node->earlier.wall_ticks);
    }
}

/* No phase has lasted longer than the clock has run. */
static bool is_plausible(const struct agent_amounts *amounts, uint64_t now_ticks)
{
    return amounts->calls < LARGEST_COUNT && amounts->bytes < LARGEST_COUNT &&
           amounts->wall_ticks <= now_ticks;
}

static struct agent_amounts least(struct agent_amounts a, struct agent_amounts b)
{
    return (struct agent_amounts){ MIN(a.calls, b.calls), MIN(a.wall_ticks, b.wall_ticks),
                                   MIN(a.self_ticks, b.self_ticks), MIN(a.bytes, b.bytes) };
}

/* Gives a thread what the node has beyond its cursor, up to these amounts. */
static bool advance(const struct agent_reader *reader, struct agent_node_view *node,
                    struct agent_amounts to, uint32_t tid, uint64_t began_ns,
                    struct agent_reading *reading)
{
    struct agent_amounts *read = &node->read;
    struct agent_amounts more = { less(to.calls, read->calls),
                                  less(to.wall_ticks, read->wall_ticks),
                                  less(to.self_ticks, read->self_ticks),
                                  less(to.bytes, read->bytes) };

    if (!(more.calls | more.wall_ticks | more.self_ticks | more.bytes))
        return false;
    struct phase_total total = {
        .path = node->path,
        .tid = tid,
        .site = node->key.site,
        .peer = node->key.peer,
        .size_class = node->key.size_class,
        .calls = node->key.origin == LAYOUT_MESSAGE ? 0 : more.calls,
        .messages = node->key.size_class ? more.calls : 0,
        .wall_ns = agent_clock_span_ns(reader->clock, reader->source, more.wall_ticks),
        .self_ns = agent_clock_span_ns(reader->clock, reader->source, more.self_ticks),
        .bytes = more.bytes,
        .began_ns = began_ns,
    };
    total.nested_ns = node->is_nested ? total.wall_ns : 0;
    g_array_append_val(reading->totals, total);
    read->calls += more.calls;
    read->wall_ticks += more.wall_ticks;
    read->self_ticks += more.self_ticks;
    read->bytes += more.bytes;
    return true;
}

/* 0 unless it is on record. */
static uint32_t owner_tid(const struct layout_area *shared, uint64_t number)
{
    uint32_t tid;
    uint64_t since_ticks;

    return agent_owners_get(shared, number, &tid, &since_ticks) ? tid : 0;
}

static void report_area(struct agent_reader *reader, uint32_t index, const struct area_copy *copy,
                        struct agent_reading *reading)
{
    const struct layout_area *shared = agent_view_shared(reader, index);
    struct agent_area_view *area = agent_view_area(reader, index);
    uint64_t now_ns = clock_raw_ns();
    uint64_t now_ticks = agent_clock_ticks_at(reader->clock, reader->source, now_ns);
    uint64_t last = copy->owner_count - 1;
    uint32_t tid = copy->steady ? owner_tid(shared, last) : 0;
    uint32_t earlier_tid =
        copy->steady && area->first_unread_owner + 1 >= last ? owner_tid(shared, last - 1) : 0;

    for (uint32_t number = LAYOUT_ROOT + 1; number < copy->nodes->len; number++) {
        struct agent_node_view *node = agent_view_node(area, number);
        const struct node_copy *found = copied_node(copy, number);

        if (reading->skips_wrapped && !layout_is_named_by_program(node->key.origin))
            continue;
        if (!is_plausible(&found->all, copy->after_ticks)) {
            reader->damaged = true;
            continue;
        }
        struct agent_amounts earlier =
            copy->settled ? least(found->earlier, found->all) : found->all;
        const struct node_copy *call =
            node->key.origin == LAYOUT_MESSAGE ? copied_node(copy, node->parent) : found;
        uint64_t began_ns = less(now_ns, agent_clock_span_ns(reader->clock, reader->source,
                                                             less(now_ticks, call->start_ticks)));
        bool moved = advance(reader, node, earlier, earlier_tid, began_ns, reading);
        if (advance(reader, node, found->all, tid, began_ns, reading) || moved)
            add_cursor(reader, ENTRY_NODE, index, number, node->read, reading);
    }
    if (!reading->skips_wrapped)
        area->first_unread_owner = less(copy->owner_count, copy->released ? 0 : 1);
}

static void read_area(struct agent_reader *reader, uint32_t index, uint64_t end_ticks,
                      struct area_copy *copy, struct agent_reading *reading)
{
    struct agent_area_view *area = agent_view_area(reader, index);

    copy->steady = false;
    for (int try = 0; try < TRIES && !copy->steady; try++)
        copy_area(reader, index, copy);
    if (area->dead_owner_count != 0 && area->dead_owner_count == copy->owner_count)
        end_ticks = MIN(end_ticks, area->dead_ticks);
    work_out_times(area, copy, MIN(end_ticks, copy->idle_since_ticks));
    report_area(reader, index, copy, reading);

    /* Only this collector saw the exit, so the next one has to learn of it from the store. */
    if (area->death_is_news) {
        struct agent_amounts death = { .calls = area->dead_owner_count,
                                       .wall_ticks = area->dead_ticks };

        add_cursor(reader, ENTRY_DEATH, index, 0, death, reading);
        area->death_is_news = false;
    }
}

static void read_losses(struct agent_reader *reader, struct agent_reading *reading)
{
    for (uint32_t kind = 0; kind < LAYOUT_LOSSES; kind++) {
        uint64_t count = order_load(&reader->header->losses[kind]);

        if (count >= LARGEST_COUNT) {
            reader->damaged = true;
        } else if (count > reader->read_losses[kind]) {
            reading->losses[loss_kinds[kind]] += count - reader->read_losses[kind];
            reader->read_losses[kind] = count;
            add_cursor(reader, ENTRY_LOSS, 0, kind, (struct agent_amounts){ .calls = count },
                       reading);
        }
    }
}

void agent_reader_read(struct agent_reader *reader, uint64_t ended_ns,
                       struct agent_reading *reading)
{
    g_autoptr(GArray) nodes = g_array_new(false, true, sizeof(struct node_copy));
    struct area_copy copy = { .nodes = nodes };
    uint64_t end_ticks =
        ended_ns ? agent_clock_ticks_at(reader->clock, reader->source, ended_ns) : UINT64_MAX;
    guint enough = ended_ns ? G_MAXUINT : reading->totals->len + AGENT_READING_TOTALS;

    agent_view_find_areas(reader);
    for (uint32_t left = reader->areas->len; left > 0 && reading->totals->len < enough; left--) {
        read_area(reader, reader->next_area, end_ticks, &copy, reading);
        reader->next_area = (reader->next_area + 1) % reader->areas->len;
    }
    read_losses(reader, reading);
    reading->losses[LOSS_AGENT_UNREADABLE] += reader->damaged;
    reader->damaged = false;
}

static void resume_cursor(struct agent_reader *reader, const struct phase_cursor *cursor)
{
    uint64_t kind = cursor->entry >> 32;
    uint32_t index = (uint16_t)(cursor->entry >> 16), number = (uint16_t)cursor->entry;

    if (index >= reader->areas->len)
        return;
    struct agent_area_view *area = agent_view_area(reader, index);
    if (kind == ENTRY_NODE && number < area->nodes->len) {
        agent_view_node(area, number)->read =
            (struct agent_amounts){ cursor->calls, cursor->wall_ticks, cursor->self_ticks,
                                    cursor->bytes };
    } else if (kind == ENTRY_LOSS && number < LAYOUT_LOSSES) {
        reader->read_losses[number] = cursor->calls;
    } else if (kind == ENTRY_DEATH && cursor->calls > area->dead_owner_count) {
        area->dead_owner_count = cursor->calls;
        area->dead_ticks = cursor->wall_ticks;
    }
}

void agent_reader_resume(struct agent_reader *reader, const struct phase_cursor *cursors,
                         size_t count)
{
    agent_view_find_areas(reader);
    for (uint32_t index = 0; index < reader->areas->len; index++)
        agent_view_find_nodes(reader, index);
    for (size_t i = 0; i < count; i++) {
        if (cursors[i].agent == reader->id)
            resume_cursor(reader, &cursors[i]);
    }
}
