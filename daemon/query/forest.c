#include "query/forest.h"

#include "model/units.h"
#include "query/times.h"

#define USAGE_PACKED (USAGE_ERROR_UJ + 1)

static void free_tree(gpointer data)
{
    struct tree *tree = data;

    g_array_unref(tree->frames);
    g_free(tree->marks);
    g_free(tree);
}

void forest_init(struct forest *forest, struct reading *reading, size_t mark_bytes)
{
    *forest = (struct forest){
        .reading = reading,
        .mark_bytes = mark_bytes,
        .shares = g_array_new(false, false, sizeof(struct stack_share)),
        .statement = statement_fixed(reading, STATEMENT_TREE),
        .trees = g_hash_table_new_full(NULL, NULL, NULL, free_tree),
    };
}

void forest_clear(struct forest *forest)
{
    g_clear_pointer(&forest->shares, g_array_unref);
    g_clear_pointer(&forest->trees, g_hash_table_unref);
    sqlite3_finalize(forest->statement);
}

static void fail_as_damaged(const struct forest *forest, const char *table)
{
    g_autofree char *hour = times_format(forest->hour_s * NS_PER_S);

    reading_fail(forest->reading, ERROR_FAILED,
                 "the store's stacks are damaged in the hour from %s (table %s); from= and to= can "
                 "leave it out",
                 hour, table);
}

static struct tree *read_tree(struct forest *forest, int64_t node)
{
    struct tree *tree = g_new(struct tree, 1);
    sqlite3_stmt *piece = forest->statement;

    tree->frames = g_array_new(false, true, sizeof(struct tree_frame));
    g_array_set_size(tree->frames, TREE_FIRST_FRAME);
    reading_bind(piece, ":from", forest->hour_s);
    reading_bind(piece, ":id", node);
    while (reading_step(forest->reading, piece)) {
        const void *packed = sqlite3_column_blob(piece, 1);

        if (!packing_read_tree(tree->frames, sqlite3_column_int64(piece, 0), packed,
                               sqlite3_column_bytes(piece, 1)))
            fail_as_damaged(forest, "stack_tree");
        if (forest->frame_count + tree->frames->len > QUERY_MAX_FRAMES)
            reading_fail(forest->reading, ERROR_INVALID,
                         "one hour's stacks have more than %d frames; narrow the query with node=, "
                         "from= or to=",
                         QUERY_MAX_FRAMES);
    }
    forest->frame_count += tree->frames->len;
    tree->marks = g_malloc0_n(tree->frames->len, forest->mark_bytes);
    g_hash_table_insert(forest->trees, ID_KEY(node), tree);
    return tree;
}

static struct tree *find_tree(struct forest *forest, int64_t time_s, int64_t node)
{
    int64_t hour_s = round_down(time_s, TREE_SPAN_S);
    struct tree *tree;

    if (hour_s != forest->hour_s) {
        g_hash_table_remove_all(forest->trees);
        forest->frame_count = 0;
        forest->hour_s = hour_s;
    }
    tree = g_hash_table_lookup(forest->trees, ID_KEY(node));
    return tree ? tree : read_tree(forest, node);
}

struct tree *forest_read_row(struct forest *forest, const struct scan *scan, int64_t node)
{
    struct tree *tree = find_tree(forest, scan->time_s, node);
    GArray *shares = forest->shares;
    size_t size_bytes = 0;
    const void *packed = scan_blob(scan, USAGE_PACKED, &size_bytes);

    g_array_set_size(shares, 0);
    if (!packing_read_shares(shares, scan_integer(scan, USAGE_AMOUNT),
                             scan_integer(scan, USAGE_ENERGY_UJ), packed, size_bytes))
        fail_as_damaged(forest, "stack_usage");
    else if (shares->len &&
             g_array_index(shares, struct stack_share, shares->len - 1).frame >= tree->frames->len)
        fail_as_damaged(forest, "stack_tree");
    return forest->reading->error ? NULL : tree;
}
