#include "symbols/stack_set.h"

#include <string.h>

#define AGE_STEP_S 30

struct member {
    const struct frame_key *keys;
    unsigned depth;
    guint hash;
    bool is_complete, is_recent;
    struct stack *stack;
    struct frame_key own_keys[];
};

struct stack_set {
    GHashTable *members;
    size_t frames;
    int64_t aged_s;
};

static guint member_hash(gconstpointer member)
{
    return ((const struct member *)member)->hash;
}

static gboolean member_equal(gconstpointer a, gconstpointer b)
{
    const struct member *x = a, *y = b;

    return x->depth == y->depth && x->is_complete == y->is_complete &&
           memcmp(x->keys, y->keys, x->depth * sizeof *x->keys) == 0;
}

static void member_free(void *member)
{
    stack_unref(((struct member *)member)->stack);
    g_free(member);
}

struct stack_set *stack_set_new(void)
{
    struct stack_set *set = g_new0(struct stack_set, 1);

    set->members = g_hash_table_new_full(member_hash, member_equal, member_free, NULL);
    return set;
}

void stack_set_free(struct stack_set *set)
{
    g_hash_table_unref(set->members);
    g_free(set);
}

static guint hash_keys(const struct trace *trace)
{
    uint64_t hash = 0;

    for (unsigned i = 0; i < trace->depth; i++) {
        hash = (hash ^ (trace->keys[i].offset_bytes + (trace->keys[i].serial << 32))) *
               UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

struct stack *stack_set_add(struct stack_set *set, const struct trace *trace)
{
    struct member wanted = { trace->keys, trace->depth, hash_keys(trace), trace->is_complete };
    struct member *member = g_hash_table_lookup(set->members, &wanted);

    if (!member) {
        size_t keys_bytes = trace->depth * sizeof *trace->keys;

        if (set->frames >= STACK_SET_FRAMES_MAX) {
            g_hash_table_remove_all(set->members);
            set->frames = 0;
        }
        member = g_malloc(sizeof *member + keys_bytes);
        *member = wanted;
        member->keys = memcpy(member->own_keys, trace->keys, keys_bytes);
        member->stack = stack_new(trace->frames, trace->depth, trace->is_complete);
        g_hash_table_add(set->members, member);
        set->frames += trace->depth;
    }
    member->is_recent = true;
    return stack_ref(member->stack);
}

static gboolean is_stale(void *key, void *value, void *data)
{
    struct member *member = key;
    /* An incomplete one may end in generated code, whose names come late and change. */
    bool stays = member->is_recent && member->is_complete;

    member->is_recent = false;
    ((struct stack_set *)data)->frames -= stays ? 0 : member->depth;
    return !stays;
}

void stack_set_age(struct stack_set *set, int64_t time_s)
{
    if (time_s / AGE_STEP_S != set->aged_s / AGE_STEP_S)
        g_hash_table_foreach_remove(set->members, is_stale, set);
    set->aged_s = time_s;
}
