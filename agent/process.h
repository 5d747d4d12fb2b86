/* Makes and maps this process's shared memory. */
#pragma once

#include "layout.h"

#pragma GCC visibility push(hidden)

#if defined(__x86_64__)
#define AGENT_PROCESS_BYTES 4096
#else
#define AGENT_PROCESS_BYTES LAYOUT_PAGE_BYTES
#endif

/* It has a page to itself, which the kernel zeroes in a child however that was forked. The shared
 * memory is not inherited, so a child can never write to its parent's. */
struct agent_process {
    /* 0 without a memory, and otherwise an even number that differs from one memory to the next. */
    _Alignas(AGENT_PROCESS_BYTES) _Atomic uint64_t stamp;
    struct layout_header *_Atomic header;
    _Atomic uint64_t early_losses[LAYOUT_LOSSES]; /* from before there was a memory */
};

extern struct agent_process agent_process;

/* The memory, made and announced at the first call. NULL if that fails or the agent is disabled. */
struct layout_header *agent_process_memory(void);

void agent_process_count_loss(enum layout_loss kind);

/* Maps an area, given that the one before it is in its slot. NULL on failure. */
struct layout_area *agent_process_map_area(struct layout_header *header, uint32_t index);

/* For a forked child, in case the kernel left agent_process as it was. */
void agent_process_forget(void);

#pragma GCC visibility pop
