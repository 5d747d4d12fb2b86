#include "store/tree.h"

#include "model/each.h"
#include "model/units.h"
#include "store/packing.h"

/* A piece then fits in its row's page. The last one is written again until it is full. */
#define PIECE_FRAMES 200
#define LOCATION_COSTS_FRAMES 8
/* Each cache starts again at its size. That of frames has room beside one user's quota. */
#define FRAMES_CACHED_MAX (TREE_QUOTA_FRAMES + TREE_QUOTA_FRAMES / 2)
#define STACKS_CACHED_MAX 200000
#define NO_HOUR (-1)

#define KEY(number) ((gpointer)(uintptr_t)(number))

struct tree {
    struct statements *statements;
    struct ids *ids;
    int64_t node, hour_s;
    GHashTable *frames; /* their numbers, by caller and location */
    GHashTable *stacks; /* their innermost frames, by serial */
    GArray *piece;      /* the last one's struct tree_frame */
    uint32_t first_frame;
    bool has_new_frames;
    GHashTable *accounts; /* what each user has spent this hour */
    int64_t *spent_frames;
};

static guint key_hash(gconstpointer key)
{
    return (uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

struct tree *tree_new(struct statements *statements, struct ids *ids, int64_t node)
{
    struct tree *tree = g_new(struct tree, 1);

    *tree = (struct tree){
        statements,
        ids,
        node,
        NO_HOUR,
        .frames = g_hash_table_new(key_hash, NULL),
        .stacks = g_hash_table_new(NULL, NULL),
        .piece = g_array_new(FALSE, FALSE, sizeof(struct tree_frame)),
        .accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return tree;
}

void tree_free(struct tree *tree)
{
    g_hash_table_unref(tree->frames);
    g_hash_table_unref(tree->stacks);
    g_array_unref(tree->piece);
    g_hash_table_unref(tree->accounts);
    g_free(tree);
}

void tree_forget(struct tree *tree)
{
    g_hash_table_remove_all(tree->frames);
    g_hash_table_remove_all(tree->stacks);
    g_hash_table_remove_all(tree->accounts);
    g_array_set_size(tree->piece, 0);
    tree->hour_s = NO_HOUR;
    tree->first_frame = TREE_FIRST_FRAME;
    tree->has_new_frames = false;
}

void tree_write(struct tree *tree)
{
    if (!tree->has_new_frames)
        return;
    g_autoptr(GBytes) packed = packing_write_piece(tree->piece, tree->first_frame);

    statements_run(tree->statements, "stack_tree",
                   VALUES(integer(tree->hour_s), integer(tree->node), integer(tree->first_frame),
                          blob(packed)));
    tree->has_new_frames = false;
}

static bool read_piece(GArray *frames, sqlite3_stmt *row)
{
    const void *packed = sqlite3_column_blob(row, 1);

    return packing_read_piece(frames, sqlite3_column_int64(row, 0), packed,
                              sqlite3_column_bytes(row, 1));
}

static void take_last_piece(sqlite3_stmt *row, void *data)
{
    struct tree *tree = data;

    tree->first_frame = sqlite3_column_int64(row, 0);
    /* Rows may refer to the frames of a damaged piece, which must not become other stacks. */
    if (!read_piece(tree->piece, row))
        tree->first_frame += PIECE_FRAMES;
}

void tree_select(struct tree *tree, int64_t time_s, int64_t process)
{
    int64_t hour_s = round_down(time_s, TREE_SPAN_S);
    int64_t user = statements_run(tree->statements, "user_of", VALUES(integer(process)));

    if (hour_s != tree->hour_s) {
        tree_write(tree);
        tree_forget(tree);
        tree->hour_s = hour_s;
        statements_each(tree->statements, "last_piece",
                        VALUES(integer(hour_s), integer(tree->node)), take_last_piece, tree);
    }
    tree->spent_frames = g_hash_table_lookup(tree->accounts, KEY(user));
    if (!tree->spent_frames) {
        tree->spent_frames = g_new0(int64_t, 1);
        g_hash_table_insert(tree->accounts, KEY(user), tree->spent_frames);
    }
}

static void cache(GHashTable *table, guint most, uint64_t key, uint32_t number)
{
    if (g_hash_table_size(table) >= most)
        g_hash_table_remove_all(table);
    g_hash_table_insert(table, KEY(key), KEY(number));
}

static uint32_t number_frame(struct tree *tree, uint32_t caller, uint32_t location)
{
    uint64_t key = (uint64_t)caller << 32 | location;
    uint32_t number = (uintptr_t)g_hash_table_lookup(tree->frames, KEY(key));

    if (number)
        return number;
    if (tree->piece->len >= PIECE_FRAMES) {
        tree_write(tree);
        tree->first_frame += tree->piece->len;
        g_array_set_size(tree->piece, 0);
    }
    number = tree->first_frame + tree->piece->len;
    g_array_append_val(tree->piece, ((struct tree_frame){ caller, location }));
    tree->has_new_frames = true;
    ++*tree->spent_frames;
    cache(tree->frames, FRAMES_CACHED_MAX, key, number);
    return number;
}

/* Adds the calls that the compiler replaced, and then the frame. symbols/ bounds their depth. */
static struct tree_stack extend(struct tree *tree, uint32_t caller, struct frame frame,
                                bool is_leaf)
{
    if (frame.location && frame.location->inlined_in) {
        struct frame outer = { frame.mapping, frame.address, frame.location->inlined_in };

        caller = extend(tree, caller, outer, is_leaf).frame;
    }
    struct location_ids ids = ids_location(tree->ids, &frame, is_leaf);

    *tree->spent_frames += ids.is_new ? LOCATION_COSTS_FRAMES : 0;
    return (struct tree_stack){ number_frame(tree, caller, ids.location), ids.function };
}

/* Queries read the whole tree, so many users together must not make it too large for them. */
static int64_t quota_frames(const struct tree *tree)
{
    return tree->first_frame < TREE_CROWDED_FRAMES ? TREE_QUOTA_FRAMES : TREE_CROWDED_QUOTA_FRAMES;
}

static struct tree_stack add_callers(struct tree *tree, const struct stack *callers)
{
    if (!callers)
        return (struct tree_stack){ TREE_CUT };
    uint32_t frame = callers->is_complete ? TREE_COMPLETE : TREE_CUT;
    uint32_t known = (uintptr_t)g_hash_table_lookup(tree->stacks, KEY(callers->serial));

    if (known || !callers->depth)
        return (struct tree_stack){ known ? known : frame };
    if (*tree->spent_frames >= quota_frames(tree))
        return (struct tree_stack){ TREE_CUT, .is_over_quota = true };
    for (unsigned i = callers->depth; i--;)
        frame = extend(tree, frame, callers->frames[i], false).frame;
    /* Otherwise it has names still to come. */
    if (callers->is_located)
        cache(tree->stacks, STACKS_CACHED_MAX, callers->serial, frame);
    return (struct tree_stack){ frame };
}

struct tree_stack tree_add(struct tree *tree, const struct frame *leaf, const struct stack *callers)
{
    /* Past the quota, there is a quarter more for the sampled frames alone. */
    if (*tree->spent_frames >= quota_frames(tree) * 5 / 4) {
        struct location_ids ids = ids_whole_function(tree->ids, leaf);

        return (struct tree_stack){ number_frame(tree, TREE_CUT, ids.location), ids.function,
                                    true };
    }
    struct tree_stack outer = add_callers(tree, callers);
    struct tree_stack whole = extend(tree, outer.frame, *leaf, true);

    whole.is_over_quota = outer.is_over_quota;
    return whole;
}

/* Pieces come in the order of their hours, so the last hour stays. */
static void take_locations(sqlite3_stmt *row, void *hours)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct tree_frame));

    read_piece(frames, row);
    EACH (struct tree_frame, frame, frames)
        g_hash_table_insert(hours, KEY(frame->location), KEY(sqlite3_column_int64(row, 2)));
}

void tree_note_locations(struct statements *statements, int64_t from_s, int64_t until_s)
{
    g_autoptr(GHashTable) hours = g_hash_table_new(NULL, NULL);
    GHashTableIter each;
    void *location, *hour_s;

    statements_each(statements, "pieces", VALUES(integer(from_s), integer(until_s)), take_locations,
                    hours);
    g_hash_table_iter_init(&each, hours);
    while (g_hash_table_iter_next(&each, &location, &hour_s))
        statements_run(statements, "location_seen",
                       VALUES(integer((uintptr_t)location), integer((uintptr_t)hour_s)));
}
