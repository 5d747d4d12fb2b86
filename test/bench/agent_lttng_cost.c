/* Times a begin event + an end event in LTTng-UST. A session must be recording both. */
#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "agent_lttng_events.h"

#define BEGIN(name) tracepoint(phasor_bench, begin, name)
#define END() tracepoint(phasor_bench, end)
#include "agent_loops.h"

int main(void)
{
    if (!tracepoint_enabled(phasor_bench, begin) || !tracepoint_enabled(phasor_bench, end)) {
        fprintf(stderr, "agent_lttng_cost: no session records phasor_bench:*\n");
        return 1;
    }
    time_loops(loops, LOOPS);
    return 0;
}
