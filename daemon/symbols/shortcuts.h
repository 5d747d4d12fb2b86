/* Remembers which few words of a stack decided its callers. A sample that returns to the same place
 * with the same stack pointer, and has the same words, needs no further walk. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/rules.h"

#define SHORTCUT_WORDS_MAX 48

/* All that a walk depended on, from the sampled frame's caller on. */
struct evidence {
    bool is_whole; /* or there was more to it */
    bool needs_fp;
    unsigned count;
    uint64_t space_serial, pc, sp, fp;
    uint64_t fp_slot; /* where the walk's frame pointer came from, or 0 while it is still `fp` */
    struct word {
        uint64_t address, value;
    } words[SHORTCUT_WORDS_MAX];
};

void evidence_start(struct evidence *evidence, const struct cursor *cursor, uint64_t space_serial);
/* For each rule, before it is applied to the cursor. */
void evidence_add(struct evidence *evidence, const struct cursor *cursor, const struct rule *rule);

struct shortcuts;

struct shortcuts *shortcuts_new(void);
void shortcuts_free(struct shortcuts *shortcuts);

/* For evidence that has just been started. Returns no reference; or NULL. */
struct stack *shortcuts_find(const struct shortcuts *shortcuts, const struct evidence *start,
                             const struct cursor *cursor);
/* Ignores evidence that is not whole, and a stack that is not complete. */
void shortcuts_add(struct shortcuts *shortcuts, const struct evidence *evidence,
                   struct stack *stack);

/* Forgets all of them now and then, so that they keep no stack for long. */
void shortcuts_age(struct shortcuts *shortcuts, int64_t time_s);
