/* Times phasor_begin + phasor_end. Unless the agent is disabled, a collector must attach first.
 * With --log-all, even these brief phases go into the ring, as longer ones do. */
#include <inttypes.h>
#include <unistd.h>

#include "agent_memory.h"
#include "phasor.h"

#define BEGIN(name) phasor_begin(name)
#define END() phasor_end()
#include "agent_loops.h"

int main(int argc, char **argv)
{
    phasor_begin("set up");
    phasor_end();

    struct layout_header *header = find_header();
    if (!getenv("PHASOR_DISABLE") && !wait_for_collector(header)) {
        fprintf(stderr, "agent_cost: no collector attached through %s\n", endpoints_run_dir());
        return 1;
    }
    if (header && argc > 1 && strcmp(argv[1], "--log-all") == 0)
        order_store(&header->brief_ticks, 0);
    phasor_begin("notice that");
    usleep(1000);
    phasor_end();
    time_loops(loops, LOOPS);

    const uint64_t made = 2 + (LOOPS - 1) * BATCHES * TURNS * PAIRS_PER_TURN;
    if (header && recorded_calls(header) != made) {
        fprintf(stderr, "agent_cost: the agent recorded %" PRIu64 " of %" PRIu64 " calls\n",
                recorded_calls(header), made);
        return 1;
    }
    return 0;
}
