/* Lets the starter of a parallel region end its workers' spans, with one word for each. */
#include "phasor_runtime.h"
#include "thread.h"

struct phasor_worker *phasor_team_enlist(uintptr_t object)
{
    struct layout_area *area = agent_thread_area();

    if (area) {
        agent_thread.team_object = object;
        order_publish(&area->team, LAYOUT_TEAM_AT_WORK | object);
    }
    return (struct phasor_worker *)area;
}

/* A worker's area may have another owner by now, or another team. */
void phasor_team_dismiss(struct phasor_worker *const *workers, unsigned count, uintptr_t object)
{
    uint64_t now_ticks = 0;

    for (unsigned i = 0; i < count; i++) {
        if (workers[i])
            __builtin_prefetch(&((struct layout_area *)workers[i])->team, 1);
    }
    for (unsigned i = 0; i < count; i++) {
        uint64_t at_work = LAYOUT_TEAM_AT_WORK | object;

        if (!workers[i])
            continue;
        now_ticks = now_ticks ?: agent_thread_now_ticks();
        order_replace(&((struct layout_area *)workers[i])->team, &at_work, now_ticks);
    }
}

bool phasor_team_is_dismissed(void)
{
    const struct layout_area *area = agent_thread_area();

    return area && layout_idle_since_ticks(order_load(&area->team)) != UINT64_MAX;
}

void phasor_team_leave(void)
{
    if (agent_thread_area())
        agent_thread_leave_team();
}
