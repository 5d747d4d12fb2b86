/* Carries a thread's open phases across a fork. */
#pragma once

#include "layout.h"
#include "ticks.h"

#pragma GCC visibility push(hidden)

struct agent_inheritance {
    enum ticks_source source;
    uint64_t since_ticks; /* when the child's share of these phases starts */
    uint32_t depth;
    struct agent_inherited_phase {
        struct layout_key key;
        uint64_t object;
        char name[LAYOUT_NAME_BYTES];
    } phases[]; /* outermost first */
};

/* NULL if there is no memory for it. */
struct agent_inheritance *agent_inheritance_new(const struct layout_area *area,
                                                enum ticks_source source);
/* Accepts NULL. */
void agent_inheritance_free(struct agent_inheritance *inheritance);

static inline void agent_inheritance_restart(struct agent_inheritance *inheritance)
{
    inheritance->since_ticks = ticks_now(inheritance->source);
}

/* Opens the phases without counting calls, which the parent has. Returns how many found room. */
uint32_t agent_inheritance_reopen(const struct agent_inheritance *inheritance,
                                  struct layout_header *header, struct layout_area *area);

#pragma GCC visibility pop
