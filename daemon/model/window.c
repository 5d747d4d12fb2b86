#include "model/window.h"

static void clear_usage_row(void *row)
{
    phase_path_unref(((struct usage_row *)row)->series.path);
}

void code_row_clear(void *row)
{
    clear_usage_row(row);
    mapping_unref(((struct code_row *)row)->leaf.mapping);
    stack_unref(((struct code_row *)row)->callers);
}

static void clear_phase_row(void *row)
{
    phase_path_unref(((struct phase_row *)row)->total.path);
    site_unref(((struct phase_row *)row)->site);
}

static void clear_ancestor(void *ancestor)
{
    phase_path_unref(((struct ancestor *)ancestor)->path);
}

static void clear_rule_row(void *row)
{
    g_free(((struct rule_row *)row)->name);
}

static GArray *rows_new(size_t row_bytes, GDestroyNotify clear)
{
    GArray *rows = g_array_new(FALSE, FALSE, row_bytes);

    g_array_set_clear_func(rows, clear);
    return rows;
}

struct window *window_new(void)
{
    struct window *window = g_new0(struct window, 1);

    window->sources = rows_new(sizeof(struct source_row), NULL);
    window->jobs = rows_new(sizeof(struct job_row), NULL);
    window->processes = rows_new(sizeof(struct process_row), NULL);
    window->cursors = rows_new(sizeof(struct cursor_row), NULL);
    window->events = rows_new(sizeof(struct event_row), NULL);
    window->usage = rows_new(sizeof(struct usage_row), clear_usage_row);
    window->code = rows_new(sizeof(struct code_row), code_row_clear);
    window->phases = rows_new(sizeof(struct phase_row), clear_phase_row);
    window->energy = rows_new(sizeof(struct energy_row), NULL);
    window->losses = rows_new(sizeof(struct loss_row), NULL);
    window->gpus = rows_new(sizeof(struct gpu_row), NULL);
    window->gaps = rows_new(sizeof(struct gap_row), NULL);
    window->rules = rows_new(sizeof(struct rule_row), clear_rule_row);
    window->metering.steps = rows_new(sizeof(struct meter_step), NULL);
    window->sites = g_ptr_array_new_with_free_func(site_unref);
    window->ancestors = rows_new(sizeof(struct ancestor), clear_ancestor);
    return window;
}

void window_free(struct window *window)
{
    GArray *all[] = { window->sources, window->jobs,   window->processes, window->cursors,
                      window->events,  window->usage,  window->code,      window->phases,
                      window->energy,  window->losses, window->ancestors };

    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        g_array_unref(all[i]);
    g_array_unref(window->gpus);
    g_array_unref(window->gaps);
    g_array_unref(window->rules);
    g_array_unref(window->metering.steps);
    g_ptr_array_unref(window->sites);
    g_free(window);
}

void window_add_loss(struct window *window, int64_t process, enum loss_kind kind, int64_t count)
{
    struct loss_row row = { process, kind, count };

    if (!count)
        return;
    if (window->losses->len) {
        struct loss_row *last =
            &g_array_index(window->losses, struct loss_row, window->losses->len - 1);

        if (last->process == process && last->kind == kind) {
            /* An agent can claim any count. */
            if (__builtin_add_overflow(last->count, count, &last->count))
                last->count = INT64_MAX;
            return;
        }
    }
    g_array_append_val(window->losses, row);
}

void window_give_up(struct window *window, struct window *kept)
{
    /* Days of a full disk must not fill the memory too. */
    const guint kept_rows_max = 200000;

    kept->time_s = window->time_s;
    for (guint i = kept->events->len; i < window->events->len; i++) {
        struct event_row unmeasured = { g_array_index(window->events, struct event_row, i).name };

        g_array_append_val(kept->events, unmeasured);
    }
    g_array_append_vals(kept->sources, window->sources->data, window->sources->len);
    if (kept->processes->len + kept->jobs->len < kept_rows_max) {
        g_array_append_vals(kept->jobs, window->jobs->data, window->jobs->len);
        g_array_append_vals(kept->processes, window->processes->data, window->processes->len);
    }
    window_add_loss(kept, 0, LOSS_WINDOWS, 1);
    window_free(window);
}

guint usage_row_hash(gconstpointer row)
{
    const struct usage_row *usage = row;
    uint64_t mixed = usage->series.process;

    mixed = mixed * 1000003 + (uintptr_t)usage->series.path / 16;
    mixed = mixed * 1000003 + usage->series.tid * STATES + usage->series.state;
    mixed = mixed * 1000003 + (uint32_t)usage->cpu * 32 + usage->event;
    return mixed ^ mixed >> 32;
}

gboolean usage_row_equal(gconstpointer a, gconstpointer b)
{
    const struct usage_row *x = a, *y = b;

    return x->series.process == y->series.process && x->series.path == y->series.path &&
           x->series.tid == y->series.tid && x->series.state == y->series.state &&
           x->event == y->event && x->cpu == y->cpu;
}

void usage_row_add(struct usage_row *sum, const struct usage_row *part)
{
    sum->samples += part->samples;
    sum->amount += part->amount;
    sum->energy_uj += part->energy_uj;
    sum->idle_uj += part->idle_uj;
    sum->error_uj += part->error_uj;
    sum->job_error_uj += part->job_error_uj;
}

void resumption_clear(struct resumption *resumption)
{
    g_clear_pointer(&resumption->jobs, g_array_unref);
    g_clear_pointer(&resumption->processes, g_array_unref);
    g_clear_pointer(&resumption->cursors, g_array_unref);
}
