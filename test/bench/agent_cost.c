/* Times phasor_begin + phasor_end. Unless the agent is disabled, a collector must attach first.
 * With --log-all, even these brief phases go into the ring, as longer ones do. */
#include <inttypes.h>
#include <unistd.h>

#include "endpoints.h"
#include "layout.h"
#include "order.h"
#include "phasor.h"

#define BEGIN(name) phasor_begin(name)
#define END() phasor_end()
#include "agent_loops.h"

#define PATIENCE_MS 10000

static struct layout_header *find_header(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];
    uintptr_t start = 0;

    while (maps && !start && fgets(line, sizeof line, maps)) {
        if (strstr(line, "memfd:" AGENT_MEMORY_NAME))
            start = strtoull(line, NULL, 16);
    }
    if (maps)
        fclose(maps);
    return (struct layout_header *)start;
}

/* Only a reader sets this word. */
static bool wait_for_collector(const struct layout_header *header)
{
    for (int waited_ms = 0; header && waited_ms < PATIENCE_MS; waited_ms++) {
        if (order_load(&header->wanted_since_ticks))
            return true;
        usleep(1000);
    }
    return false;
}

static uint64_t recorded_calls(const struct layout_header *header)
{
    const struct layout_area *area = order_load(&header->slots[0].area);
    uint64_t calls = 0;

    for (uint32_t node = 0; node < order_load(&area->node_count); node++)
        calls += order_load(&area->nodes[node].calls);
    return calls;
}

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
    time_loops();

    const uint64_t made = 2 + (LOOPS - 1) * BATCHES * TURNS * PAIRS_PER_TURN;
    if (header && recorded_calls(header) != made) {
        fprintf(stderr, "agent_cost: the agent recorded %" PRIu64 " of %" PRIu64 " calls\n",
                recorded_calls(header), made);
        return 1;
    }
    return 0;
}
