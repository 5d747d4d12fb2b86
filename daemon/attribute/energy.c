#include "attribute/energy.h"

#include <string.h>

#include "attribute/domain_model.h"
#include "attribute/phase_energy.h"
#include "model/each.h"
#include "model/units.h"

/* How many more windows one waits for a late reading. A daemon's answers may be only two seconds
 * behind. */
#define PATIENCE_WINDOWS 1
/* Looking ahead ends at this many code and phase rows, which take about 80 MB. */
#define HELD_ROWS_MAX 400000
/* It is not worth what a killed run would lose, where less of the work than this is new. */
#define NEW_SHARE_MATTERS 0.05

struct energy {
    unsigned look_ahead;
    struct candidates *candidates;
    GPtrArray *models;
    GPtrArray *held;  /* struct activity, oldest first */
    GQueue unmetered; /* windows from before any meter was found */
    size_t held_rows;
    unsigned age_windows[TERMS]; /* since each went to its candidate */
    uint64_t read_until_ns;
    bool is_ended;
};

struct energy *energy_new(unsigned look_ahead, function_namer *name_function, void *data)
{
    struct energy *energy = g_new(struct energy, 1);

    *energy = (struct energy){
        look_ahead,
        candidates_new(name_function, data),
        g_ptr_array_new_with_free_func((GDestroyNotify)domain_model_free),
        g_ptr_array_new(),
    };
    return energy;
}

void energy_free(struct energy *energy)
{
    energy->is_ended = true;
    for (struct window *window; (window = energy_take(energy));)
        window_free(window);
    candidates_free(energy->candidates);
    g_ptr_array_unref(energy->models);
    g_ptr_array_unref(energy->held);
    g_free(energy);
}

/* Whether other work draws its power than that of the domain around it. */
static bool is_separate(const struct domain *domain)
{
    const struct domain *around = domain->inside;

    return around && (domain->gpu != around->gpu ||
                      (domain->cpus && (!around->cpus || domain->cpus->len < around->cpus->len)));
}

/* NOLINTNEXTLINE(misc-no-recursion): domains nest only a few deep, here and below. */
static struct domain_model *model_of(struct energy *energy, const struct domain *domain)
{
    const struct domain *whole = domain->inside;

    EACH_POINTER (struct domain_model, known, energy->models) {
        if (known->domain == domain)
            return known;
    }
    struct domain_model *model = domain_model_new(domain);

    g_ptr_array_add(energy->models, model);
    if (!is_separate(domain))
        return model;
    while (whole->inside && !whole->in_total && !is_separate(whole))
        whole = whole->inside;
    g_ptr_array_add(model_of(energy, whole)->parts, model);
    return model;
}

static size_t rows_of(const struct window *window)
{
    return window->code->len + window->phases->len;
}

static void drop_terms(struct energy *energy, uint64_t terms)
{
    EACH_POINTER (struct activity, activity, energy->held)
        activity_drop_terms(activity, terms);
    EACH_POINTER (struct domain_model, model, energy->models) {
        for (int term = TERM_FIRST_CANDIDATE; term < TERMS; term++) {
            if (terms & TERM_BIT(term))
                moments_drop_term(&model->moments, term);
        }
    }
}

void energy_add(struct energy *energy, struct window *window, bool is_last)
{
    const struct metering *metering = &window->metering;

    energy->is_ended = is_last;
    if (!metering->has_meters && !energy->held->len) {
        g_queue_push_tail(&energy->unmetered, window);
        return;
    }
    struct activity *activity = g_new(struct activity, 1);
    uint64_t renewed = activity_init(activity, window, energy->candidates);

    if (renewed)
        drop_terms(energy, renewed);
    for (int term = 0; term < TERMS; term++)
        energy->age_windows[term] = renewed & TERM_BIT(term) ? 0 : energy->age_windows[term] + 1;
    g_ptr_array_add(energy->held, activity);
    energy->held_rows += rows_of(window);
    energy->read_until_ns = metering->read_until_ns;
    EACH (struct meter_step, step, metering->steps) {
        if (step->end_ns > step->start_ns)
            g_array_append_vals(model_of(energy, step->domain)->steps, step, 1);
    }
    EACH_POINTER (struct domain_model, model, energy->models)
        domain_model_advance(model, energy->held,
                             is_last              ? READINGS_ENDED
                             : energy->look_ahead ? READINGS_MANY
                                                  : READINGS_SINGLE);
}

static bool has_new_work(const struct energy *energy, const struct activity *activity)
{
    double new_ns = 0, all_ns = 0;

    EACH (struct tick, tick, activity->ticks) {
        all_ns += tick->time_ns;
        if (energy->age_windows[activity->terms[tick->row]] < energy->look_ahead)
            new_ns += tick->time_ns;
    }
    return new_ns > NEW_SHARE_MATTERS * all_ns;
}

static bool is_ready(const struct energy *energy, const struct activity *oldest)
{
    unsigned later = energy->held->len - 1;
    uint64_t end_ns = oldest->span.end_ns;

    if (energy->is_ended || later >= MAX(energy->look_ahead, PATIENCE_WINDOWS))
        return true;
    if (energy->look_ahead &&
        (!later || (energy->held_rows <= HELD_ROWS_MAX && has_new_work(energy, oldest))))
        return false;
    EACH_POINTER (struct domain_model, model, energy->models) {
        if (domain_model_is_pending(model, end_ns) || (!later && domain_model_is_raw(model)))
            return false;
    }
    return energy->read_until_ns > end_ns - DOMAIN_MODEL_EDGE_NS;
}

static int64_t measured_uj(const struct domain_model *model, const struct activity *activity)
{
    const struct takings *takings = domain_model_takings(model, activity);
    int64_t sum_uj = takings ? takings->energy_uj : 0;

    EACH (struct energy_row, row, activity->window->energy) {
        if (model->domain->gpu != GPU_NONE && strcmp(row->domain, model->domain->name) == 0)
            sum_uj += row->attributed_uj + row->idle_uj + row->other_uj;
    }
    return sum_uj;
}

/* A GPU's energy is divided already. Its processes can only be charged as part of the total if the
 * domain around it measured at least as much. */
static void add_gpu(const struct domain_model *model, struct window *window, int64_t energy_uj,
                    bool is_whole, struct bill *bill, struct energy_row *sums)
{
    sums->other_uj += energy_uj;
    if (!is_whole)
        return;
    EACH (struct energy_row, row, window->energy) {
        if (strcmp(row->domain, model->domain->name) == 0) {
            sums->attributed_uj += row->attributed_uj;
            sums->idle_uj += row->idle_uj;
            sums->other_uj -= row->attributed_uj + row->idle_uj;
        }
    }
    EACH (struct gpu_row, row, window->gpus)
        row->in_total |= bill && row->gpu == model->domain->gpu && row->is_metered;
}

/* Adds exactly energy_uj to the sums: first what the domain's parts measured, and then the rest. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void split(struct energy *energy, const struct domain_model *model,
                  struct activity *activity, int64_t energy_uj, struct bill *bill,
                  struct energy_row *sums)
{
    for (int is_gpu = true; is_gpu >= 0; is_gpu--) {
        EACH_POINTER (struct domain_model, part, model->parts) {
            int64_t whole_uj = measured_uj(part, activity), part_uj = MIN(whole_uj, energy_uj);

            if (!part_uj || is_gpu != (part->domain->gpu != GPU_NONE))
                continue;
            if (is_gpu)
                add_gpu(part, activity->window, part_uj, part_uj == whole_uj, bill, sums);
            else
                split(energy, part, activity, part_uj, bill, sums);
            energy_uj -= part_uj;
        }
    }
    charge_split(&(struct charge){ activity, energy->candidates, &model->reach, &model->prices,
                                   domain_model_takings(model, activity), bill },
                 energy_uj, sums);
}

static void finish_window(struct energy *energy, struct activity *activity)
{
    g_autofree struct due *dues = g_new0(struct due, activity->window->code->len);
    struct bill bill = { dues };

    EACH_POINTER (struct domain_model, model, energy->models) {
        const struct domain *domain = model->domain;
        const struct takings *takings = domain_model_takings(model, activity);
        struct energy_row row = { domain->name, domain->in_total,
                                  .resolution_uj = domain->resolution_uj };

        if (!takings)
            continue;
        row.span_ns = takings->span_ns;
        row.cut_error_uj = takings->cut_error_uj;
        split(energy, model, activity, takings->energy_uj, domain->in_total ? &bill : NULL, &row);
        g_array_append_val(activity->window->energy, row);
    }
    EACH_POINTER (struct domain_model, model, energy->models)
        domain_model_forget(model, activity);
    charge_settle(activity, energy->candidates, &bill);
    phase_energy_add(activity->window);
}

struct window *energy_take(struct energy *energy)
{
    if (energy->unmetered.length)
        return g_queue_pop_head(&energy->unmetered);
    if (!energy->held->len || !is_ready(energy, energy->held->pdata[0]))
        return NULL;
    g_autofree struct activity *activity = g_ptr_array_remove_index(energy->held, 0);

    energy->held_rows -= rows_of(activity->window);
    finish_window(energy, activity);
    activity_clear(activity);
    return activity->window;
}
