#include "symbols/functions.h"

#include "model/each.h"
#include "model/units.h"

/* A file that takes longer to load costs its samples their names. */
#define PATIENCE_S 8

struct functions {
    struct binaries *binaries;
    unsigned prompt_rows;
    GArray *waiting; /* struct code_row */
    GHashTable *sums;
    int64_t time_s, held_from_s; /* of the sums: their ten seconds, and their first second */
    int64_t now_ns;              /* when the window at hand was taken */
};

static guint code_row_hash(gconstpointer key)
{
    const struct code_row *row = key;

    return usage_row_hash(&row->usage) + 31 * ((uintptr_t)row->callers / 16) +
           1000003 * ((uintptr_t)row->leaf.location / 16);
}

static gboolean code_row_equal(gconstpointer a, gconstpointer b)
{
    const struct code_row *x = a, *y = b;

    return x->leaf.mapping == y->leaf.mapping && x->leaf.location == y->leaf.location &&
           x->callers == y->callers && usage_row_equal(&x->usage, &y->usage);
}

struct functions *functions_new(struct binaries *binaries, unsigned prompt_rows)
{
    struct functions *functions = g_new(struct functions, 1);

    *functions = (struct functions){
        binaries,
        prompt_rows,
        g_array_new(FALSE, FALSE, sizeof(struct code_row)),
        g_hash_table_new_full(code_row_hash, code_row_equal, g_free, NULL),
    };
    return functions;
}

static void move_sums(struct functions *functions, GArray *rows)
{
    GHashTableIter sums;
    struct code_row *sum;

    g_hash_table_iter_init(&sums, functions->sums);
    while (g_hash_table_iter_next(&sums, (void **)&sum, NULL)) {
        sum->time_s = functions->time_s;
        g_array_append_val(rows, *sum);
    }
    g_hash_table_remove_all(functions->sums);
}

void functions_free(struct functions *functions)
{
    move_sums(functions, functions->waiting);
    g_array_set_clear_func(functions->waiting, code_row_clear);
    g_array_unref(functions->waiting);
    g_hash_table_unref(functions->sums);
    g_free(functions);
}

/* Returns false if one of its files is still being read. */
static bool locate(struct functions *functions, struct code_row *row, bool is_final)
{
    struct stack *callers = row->callers;
    struct locating how = { true, is_final, MIN((row->time_s + 1) * NS_PER_S, functions->now_ns) };

    if (callers && !callers->is_located) {
        callers->is_located = true;
        for (unsigned i = 0; i < callers->depth; i++)
            callers->is_located &= binaries_locate(functions->binaries, &callers->frames[i], how);
    }
    how.is_caller = false;
    return binaries_locate(functions->binaries, &row->leaf, how) &&
           (!callers || callers->is_located);
}

/* Takes over the row's references. */
static void take_row(struct functions *functions, struct code_row *row, bool is_final)
{
    struct code_row *sum;

    if (!locate(functions, row, is_final) && !is_final) {
        g_array_append_val(functions->waiting, *row);
        return;
    }
    sum = g_hash_table_lookup(functions->sums, row);
    if (sum) {
        usage_row_add(&sum->usage, &row->usage);
        code_row_clear(row);
    } else {
        sum = g_new(struct code_row, 1);
        *sum = *row;
        g_hash_table_add(functions->sums, sum);
    }
}

void functions_take(struct functions *functions, struct window *window, bool is_last)
{
    int64_t time_s = window->time_s / FUNCTIONS_STEP_S * FUNCTIONS_STEP_S;
    g_autoptr(GArray) rows = functions->waiting;

    functions->now_ns = g_get_real_time() * NS_PER_US;
    functions->waiting = g_array_new(FALSE, FALSE, sizeof(struct code_row));
    EACH (struct code_row, row, window->code) {
        if (row->usage.event == EVENT_CPU_CLOCK)
            binaries_weigh(functions->binaries, &row->leaf, row->usage.amount);
    }
    g_array_append_vals(rows, window->code->data, window->code->len);
    g_array_set_clear_func(window->code, NULL);
    g_array_set_size(window->code, 0);
    g_array_set_clear_func(window->code, code_row_clear);

    if (is_last) {
        /* Asking is what has perf maps read again. */
        EACH (struct code_row, row, rows)
            locate(functions, row, false);
        binaries_wait(functions->binaries, PATIENCE_S * NS_PER_S);
    }
    if (time_s != functions->time_s) {
        move_sums(functions, window->code);
        binaries_trim(functions->binaries, window->time_s * NS_PER_S);
    }
    functions->time_s = time_s;
    if (!g_hash_table_size(functions->sums))
        functions->held_from_s = window->time_s;
    EACH (struct code_row, row, rows)
        take_row(functions, row, is_last || row->time_s < window->time_s - PATIENCE_S);
    if (is_last || window->time_s + 1 == time_s + FUNCTIONS_STEP_S ||
        g_hash_table_size(functions->sums) <= functions->prompt_rows)
        move_sums(functions, window->code);
    else
        window->held_from_s = functions->held_from_s;
}
