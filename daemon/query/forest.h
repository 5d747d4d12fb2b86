/* Unpacks the rows of stack_usage as a scan passes them, and holds the trees of the scan's hour. */
#pragma once

#include <float.h>

#include "query/sampled.h"
#include "store/packing.h"

#define STACK_COLUMNS USAGE_COLUMNS ", packed"

/* It has every user's stacks, so name only the frames that a selected row leads to. */
struct tree {
    GArray *frames; /* struct tree_frame, by number */
    void *marks;    /* for the caller: mark_bytes for each frame, at first all zeros */
};

struct forest {
    struct reading *reading;
    size_t mark_bytes;
    GArray *shares; /* struct stack_share of the latest row; none for unsampled time */

    sqlite3_stmt *statement;
    int64_t hour_s;
    GHashTable *trees; /* by node */
    size_t frame_count;
};

void forest_init(struct forest *forest, struct reading *reading, size_t mark_bytes);
void forest_clear(struct forest *forest);

typedef struct forest Forest;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Forest, forest_clear)

/* Sets the shares from a scan of STACK_COLUMNS. Gives the tree that has all their frames, which
 * lasts until a row of another hour is read; or NULL, if the reading has failed. */
struct tree *forest_read_row(struct forest *forest, const struct scan *scan, int64_t node);

static inline const struct tree_frame *tree_frame(const struct tree *tree, uint32_t number)
{
    return &g_array_index(tree->frames, struct tree_frame, number);
}

/* Takes a share out of what is left of its row, with idle energy and errors by CPU time. */
static inline struct cpu_time forest_take_share(struct cpu_time *rest,
                                                const struct stack_share *share)
{
    struct cpu_time part = { share->samples,   share->amount, 0,
                             share->energy_uj, rest->idle_uj, rest->error_uj };

    if (share->amount < rest->cpu_ns && (rest->error_uj || rest->idle_uj)) {
        /* Below 1 even after rounding, so that the products fit. */
        double ratio = MIN((double)share->amount / rest->cpu_ns, 1 - DBL_EPSILON);

        part.error_uj = rest->error_uj * ratio;
        part.idle_uj = rest->idle_uj * ratio;
    }
    rest->cpu_ns -= part.cpu_ns;
    rest->error_uj -= part.error_uj;
    rest->idle_uj -= part.idle_uj;
    return part;
}
