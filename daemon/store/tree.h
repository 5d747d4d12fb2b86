/* Numbers stacks as the frames of their hour's tree, and writes the tree. It limits what one user
 * adds in an hour, since a compiler or an interpreter makes nearly every stack new. */
#pragma once

#include "store/ids.h"

/* In frames, each a few bytes. A new location, which is a row, counts as several. */
#define TREE_QUOTA_FRAMES (1 << 20)
/* A smaller one applies once the tree has this many. */
#define TREE_CROWDED_FRAMES (8 << 20)
#define TREE_CROWDED_QUOTA_FRAMES (1 << 15)

struct tree;

struct tree *tree_new(struct statements *statements, struct ids *ids, int64_t node);
void tree_free(struct tree *tree);

/* Drops all that it knows, as is needed when rows have been rolled back. */
void tree_forget(struct tree *tree);

/* The stacks that follow were sampled at that time, and in that process. */
void tree_select(struct tree *tree, int64_t time_s, int64_t process);

struct tree_stack {
    uint32_t frame;
    int64_t function;   /* the innermost one */
    bool is_over_quota; /* it has lost its callers, and perhaps its line */
};

struct tree_stack tree_add(struct tree *tree, const struct frame *leaf,
                           const struct stack *callers);

/* Writes the frames that are new. */
void tree_write(struct tree *tree);

/* Notes in location_seen what the trees of those hours refer to. */
void tree_note_locations(struct statements *statements, int64_t from_s, int64_t until_s);
