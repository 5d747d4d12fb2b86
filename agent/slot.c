/* Hands areas to threads and takes them back, without a lock.
 *
 * A reader can tell the totals of an area's last two owners apart, and no more. So the area of a
 * thread that lived a while rests until readers have seen it, and brief threads take turns among a
 * few areas, which bounds the memory however many there are. */
#include "slot.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "order.h"
#include "process.h"

#define REST_NS UINT64_C(3000000000)
#define LONG_LIFE_BRIEFS 25000 /* 10 ms */
#define FEWEST_RESTED 16       /* with fewer free areas than this, a new one is mapped */
#define MOST_RESTING 256       /* with more, one is taken early */
#define FEWEST_PROBED 32       /* with this many areas, dead owners are looked for first */
#define PROBES 8

struct survey {
    uint32_t mapped, free;
    struct layout_slot *best; /* the free one whose rest ends first */
    uint64_t best_state;
};

static struct survey survey_slots(struct layout_header *header)
{
    struct survey survey = { .best_state = UINT64_MAX };

    for (; survey.mapped < header->area_limit; survey.mapped++) {
        struct layout_slot *slot = &header->slots[survey.mapped];

        if (!order_observe(&slot->area))
            break;
        uint64_t state = order_load(&slot->state);
        if (!(state & LAYOUT_SLOT_FREE))
            continue;
        survey.free++;
        if (state < survey.best_state) {
            survey.best = slot;
            survey.best_state = state;
        }
    }
    return survey;
}

static bool should_reuse(const struct survey *survey)
{
    uint64_t rest_end_ns = survey->best_state & ~LAYOUT_SLOT_FREE;

    return rest_end_ns == 0 || survey->free > MOST_RESTING ||
           (survey->free >= FEWEST_RESTED && rest_end_ns <= ticks_nanoseconds());
}

static bool has_open_node(const struct layout_area *area)
{
    uint32_t count = order_observe(&area->node_count);

    for (uint32_t node = 0; node < count; node++) {
        if (layout_timer_is_open(order_load(&area->nodes[node].timer)))
            return true;
    }
    return false;
}

/* A thread that begins a phase after its last destructor never releases its area. One that died
 * inside a phase must keep it, since only a collector knows when that ended. */
static struct layout_slot *take_from_dead(struct layout_header *header, uint32_t mapped,
                                          uint32_t tid)
{
    static _Atomic uint32_t next;

    for (uint32_t probe = 0; probe < PROBES && probe < mapped; probe++) {
        struct layout_slot *slot = &header->slots[order_add_shared(&next, 1) % mapped];
        uint64_t state = order_load(&slot->state);

        if (state == 0 || (state & LAYOUT_SLOT_FREE))
            continue;
        if (syscall(SYS_tgkill, getpid(), (pid_t)state, 0) != 0 && errno == ESRCH &&
            !has_open_node(order_observe(&slot->area)) && order_replace(&slot->state, &state, tid))
            return slot;
    }
    return NULL;
}

/* Each turn of the loop but the last is a race that another thread won. */
static struct layout_slot *take_slot(struct layout_header *header, uint32_t tid)
{
    for (;;) {
        struct survey survey = survey_slots(header);
        struct layout_area *area = NULL, *none = NULL;
        bool reuse = should_reuse(&survey), full = survey.mapped == header->area_limit;

        if (!reuse && (full || survey.mapped >= FEWEST_PROBED)) {
            struct layout_slot *orphan = take_from_dead(header, survey.mapped, tid);

            if (orphan)
                return orphan;
        }
        if (!reuse && !full)
            area = agent_process_map_area(header, survey.mapped);
        if (area) {
            struct layout_slot *slot = &header->slots[survey.mapped];

            if (order_replace(&slot->area, &none, area)) {
                order_store(&slot->state, tid);
                return slot;
            }
            munmap(area, LAYOUT_AREA_BYTES);
        } else if (!survey.best) {
            return NULL;
        } else if (order_replace(&survey.best->state, &survey.best_state, tid)) {
            return survey.best;
        }
    }
}

static struct layout_owner *last_owner(struct layout_area *area)
{
    return &area->owners[(order_load(&area->owner_count) - 1) % LAYOUT_OWNERS];
}

static bool take_back(struct layout_slot *slot, uint32_t tid)
{
    uint64_t state = order_observe(&slot->state);

    return (state & LAYOUT_SLOT_FREE) &&
           order_load(&last_owner(order_load(&slot->area))->tid) == tid &&
           order_replace(&slot->state, &state, tid);
}

static void add_owner(struct layout_area *area, uint32_t tid, uint64_t since_ticks)
{
    uint64_t count = order_load(&area->owner_count);
    struct layout_owner *owner = &area->owners[count % LAYOUT_OWNERS];
    uint32_t nodes = order_load(&area->node_count);

    if (nodes == 0) {
        area->nodes[LAYOUT_ROOT].parent = UINT32_MAX; /* so that no guess takes it for a child */
        order_publish(&area->node_count, 1);
    }
    order_before_overwrite();
    order_store(&owner->tid, tid);
    order_store(&owner->since_ticks,
                since_ticks > area->released_ticks ? since_ticks : area->released_ticks);
    order_publish(&area->owner_count, count + 1);

    order_before_overwrite();
    for (struct layout_node *node = area->nodes; node < area->nodes + nodes; node++) {
        order_store(&node->earlier_calls, order_load(&node->calls));
        order_store(&node->earlier_ticks, layout_timer_ticks(order_load(&node->timer), 0));
        order_store(&node->earlier_bytes, order_load(&node->bytes));
    }
    order_publish(&area->settled_owner_count, count + 1);
}

struct layout_slot *agent_slot_claim(struct layout_header *header, struct layout_slot *had,
                                     uint64_t since_ticks)
{
    uint32_t tid = syscall(SYS_gettid);

    if (had && take_back(had, tid))
        return had;
    struct layout_slot *slot = take_slot(header, tid);
    if (!slot)
        return NULL;
    add_owner(order_load(&slot->area), tid, since_ticks);

    uint32_t needed = slot - header->slots + 1, count = order_load(&header->area_count);
    while (count < needed && !order_replace(&header->area_count, &count, needed))
        continue;
    order_add_shared(&header->owner_count, 1);
    return slot;
}

void agent_slot_release(struct layout_header *header, struct layout_slot *slot, uint64_t now_ticks)
{
    struct layout_area *area = order_load(&slot->area);
    uint64_t life_ticks = now_ticks - order_load(&last_owner(area)->since_ticks);
    bool lived_long = life_ticks >= LONG_LIFE_BRIEFS * agent_ticks_brief(header->ticks_source);

    area->released_ticks = now_ticks;
    order_publish(&slot->state,
                  LAYOUT_SLOT_FREE | (ticks_nanoseconds() + (lived_long ? REST_NS : 0)));
}
