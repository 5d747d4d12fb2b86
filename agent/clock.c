/* Chooses the agent's clock. */
#include "clock.h"

#include <stdlib.h>
#include <string.h>

#include "counter.h"
#include "order.h"

#define BRIEF_NS 400

#if defined(__x86_64__)

/* Only the collector measures the rate. Every server's is near enough to this for a threshold. */
static uint64_t rough_counter_hz(void)
{
    return 2500000000;
}

#else

static uint64_t rough_counter_hz(void)
{
    uint64_t rate_hz;

    __asm__("mrs %0, cntfrq_el0" : "=r"(rate_hz));
    return rate_hz;
}

#endif

enum ticks_source agent_ticks_source(void)
{
    static _Atomic int chosen;

    if (!order_load(&chosen)) {
        const char *wish = getenv("PHASOR_CLOCK");
        bool counter = !(wish && strcmp(wish, "monotonic") == 0) && agent_counter_is_trusted();
        int none = 0;

        order_replace(&chosen, &none, counter ? TICKS_COUNTER : TICKS_NANOSECONDS);
    }
    return order_load(&chosen);
}

uint64_t agent_ticks_brief(enum ticks_source source)
{
    return source == TICKS_COUNTER ? rough_counter_hz() * BRIEF_NS / 1000000000 : BRIEF_NS;
}
