/* Looks into this process's own agent, to be sure that a benchmark measures a recording one. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "endpoints.h"
#include "layout.h"
#include "order.h"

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
