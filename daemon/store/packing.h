/* The two packed columns of a store: trees of stacks, and the samples of each stack. A file may
 * come from anywhere, so unpacking checks everything. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TREE_SPAN_S 3600

/* Frames are numbered from TREE_FIRST_FRAME on, a caller before its callees. A stack is known by
 * its innermost frame. The outermost one has one of these two for its caller. */
enum {
    TREE_COMPLETE, /* it is the thread's first frame */
    TREE_CUT,      /* whatever called it is not known */
    TREE_FIRST_FRAME
};

struct tree_frame {
    uint32_t caller;
    uint32_t location; /* its row; 0 for an address outside every known mapping */
};

/* Appends a piece's frames to an array of struct tree_frame that is indexed by their numbers, and
 * so starts with TREE_FIRST_FRAME unused ones. False if it is damaged or does not come next. */
bool packing_read_tree(GArray *frames, int64_t first_frame, const void *packed, size_t size_bytes);

struct stack_share {
    uint32_t frame;
    int64_t samples, amount, energy_uj;
};

/* Appends a row's struct stack_share in the order of their frames, which the caller must check
 * against the tree. Their amounts and energies add up to the row's. False if it is damaged. */
bool packing_read_shares(GArray *shares, int64_t amount, int64_t energy_uj, const void *packed,
                         size_t size_bytes);

/* Like packing_read_tree(), but whatever the array holds. */
bool packing_read_piece(GArray *frames, int64_t first_frame, const void *packed, size_t size_bytes);

/* Packs an array of struct tree_frame whose first one has that number. */
GBytes *packing_write_piece(const GArray *frames, uint32_t first_frame);

/* Sorts the shares by frame, and sums those of one frame. */
void packing_sum_shares(GArray *shares);

/* Sums the shares and packs them. Each needs a sample. Read with their sums, each
 * amount and energy comes back to within 1/256 of the mean sample's. */
GBytes *packing_write_shares(GArray *shares);
