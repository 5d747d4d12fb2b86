#include "store/code.h"

#include "model/each.h"
#include "store/packing.h"

/* What the rows of one series, event and CPU have in common. */
struct group {
    int64_t time_s, process, series, event, cpu;
};

struct part {
    int64_t function;
    const struct code_row *row;
};

static void write_sum(const struct code_writer *writer, const char *statement,
                      const struct group *group, const struct usage_row *sum, struct value code)
{
    statements_run(writer->statements, statement,
                   VALUES(integer(group->time_s), integer(group->series), integer(group->event),
                          integer(group->cpu), integer(sum->samples), integer(sum->amount),
                          integer(sum->energy_uj), integer(sum->idle_uj), integer(sum->error_uj),
                          code));
}

static int by_function(const void *a, const void *b)
{
    const struct part *x = a, *y = b;

    return (x->function > y->function) - (x->function < y->function);
}

static void write_functions(const struct code_writer *writer, const struct group *group,
                            GArray *parts)
{
    struct usage_row sum = { 0 };

    g_array_sort(parts, by_function);
    EACH (struct part, part, parts) {
        usage_row_add(&sum, &part->row->usage);
        if (part + 1 == part_end || part[1].function != part->function) {
            write_sum(writer, "function_usage", group, &sum, integer(part->function));
            sum = (struct usage_row){ 0 };
        }
    }
}

/* Fills in the parts' functions. Gives how many samples were over the quota. */
static int64_t write_stacks(const struct code_writer *writer, const struct group *group,
                            GArray *parts)
{
    g_autoptr(GArray) shares =
        g_array_sized_new(FALSE, FALSE, sizeof(struct stack_share), parts->len);
    struct usage_row sum = { 0 };
    int64_t over_quota = 0;

    tree_select(writer->tree, group->time_s, group->process);
    EACH (struct part, part, parts) {
        const struct usage_row *usage = &part->row->usage;

        usage_row_add(&sum, usage);
        if (!usage->samples)
            continue;
        struct tree_stack stack = tree_add(writer->tree, &part->row->leaf, part->row->callers);
        struct stack_share share = { stack.frame, usage->samples, usage->amount, usage->energy_uj };

        g_array_append_val(shares, share);
        part->function = stack.function;
        over_quota += stack.is_over_quota ? usage->samples : 0;
    }
    g_autoptr(GBytes) packed = packing_write_shares(shares);

    write_sum(writer, "stack_usage", group, &sum, blob(packed));
    return over_quota;
}

static int64_t write_group(const struct code_writer *writer, const struct group *group,
                           GArray *parts)
{
    int64_t over_quota = write_stacks(writer, group, parts);

    write_functions(writer, group, parts);
    return over_quota;
}

static GArray *parts_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct part));
}

static gboolean in_one_group(gconstpointer a, gconstpointer b)
{
    const struct code_row *x = a, *y = b;

    return x->time_s == y->time_s && !x->usage.samples == !y->usage.samples &&
           usage_row_equal(&x->usage, &y->usage);
}

static const struct code_row *first_row(const GArray *parts)
{
    return g_array_index(parts, struct part, 0).row;
}

/* Gives arrays of parts, in the order of their first rows and so of their times. */
static GPtrArray *group_rows(const GArray *rows)
{
    g_autoptr(GHashTable) places = g_hash_table_new(usage_row_hash, in_one_group);
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

    EACH (struct code_row, row, rows) {
        GArray *parts = g_hash_table_lookup(places, row);

        if (!parts) {
            parts = parts_new();
            g_hash_table_insert(places, row, parts);
            g_ptr_array_add(groups, parts);
        }
        g_array_append_val(parts, ((struct part){ .row = row }));
    }
    return groups;
}

void code_write(const struct code_writer *writer, const struct window *window, int64_t time_s,
                int64_t open_from_s)
{
    g_autoptr(GPtrArray) groups = group_rows(window->code);

    EACH_POINTER (GArray, parts, groups) {
        const struct usage_row *usage = &first_row(parts)->usage;
        const char *event = g_array_index(window->events, struct event_row, usage->event).name;
        struct group group = { MAX(first_row(parts)->time_s, open_from_s), usage->series.process,
                               ids_series(writer->ids, &usage->series),
                               ids_event(writer->ids, event), usage->cpu };
        int64_t over_quota = write_group(writer, &group, parts);

        if (over_quota)
            statements_run(writer->statements, "loss",
                           VALUES(integer(time_s), integer(writer->node), integer(group.process),
                                  text(loss_infos[LOSS_OVER_QUOTA].name), integer(over_quota)));
    }
    tree_write(writer->tree);
}

static void take_held(sqlite3_stmt *row, void *writer)
{
    g_autoptr(GArray) parts = parts_new();
    int64_t columns[10];

    for (int i = 0; i < (int)G_N_ELEMENTS(columns); i++)
        columns[i] = sqlite3_column_int64(row, i);
    struct group group = { columns[0], columns[1], columns[2], columns[3], columns[4] };
    struct code_row unnamed = {
        { .samples = columns[5], columns[6], columns[7], columns[8], columns[9] }
    };

    g_array_append_val(parts, ((struct part){ .row = &unnamed }));
    write_group(writer, &group, parts);
}

void code_stand_in_for_held(const struct code_writer *writer)
{
    statements_each(writer->statements, "held_usage", NULL, take_held, (void *)writer);
    tree_write(writer->tree);
}
