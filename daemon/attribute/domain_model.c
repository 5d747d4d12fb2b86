#include "attribute/domain_model.h"

#include <math.h>

#include "model/each.h"
#include "model/search.h"
#include "model/units.h"

/* A step this long is moved to a window's edge, even where others are short. */
#define LONG_STEP_NS (NS_PER_S / 4)
/* A domain that contains this one may need its steps for this long. */
#define STEPS_KEPT_NS (5 * NS_PER_S)
/* An idle node's fit hardly changes, and can wait. */
#define QUIET_CPUS 0.05
#define QUIET_WINDOWS 10
#define QUIET_AFTER_S 30
#define RAW_LOTS 2

/* The part of a step that lies in one window. */
struct piece {
    const struct activity *activity; /* NULL before the first of them */
    struct span span;
    guint step;
    double time_ns[TERMS], expected;
};

/* The steps that are divided together, which take about a second. */
struct lot {
    struct domain_model *model;
    const GPtrArray *activities;
    GArray *steps, *pieces;
    double level_w;
    const struct activity *shared; /* the one that unsampled_share is of */
    double unsampled_share;
};

static void takings_free(void *takings)
{
    g_array_unref(((struct takings *)takings)->spans);
    g_free(takings);
}

struct domain_model *domain_model_new(const struct domain *domain)
{
    struct domain_model *model = g_new0(struct domain_model, 1);

    model->domain = domain;
    model->reach = reach_of(domain);
    model->parts = g_ptr_array_new();
    model->steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step));
    model->takings = g_hash_table_new_full(NULL, NULL, NULL, takings_free);
    return model;
}

void domain_model_free(struct domain_model *model)
{
    g_free(model->reach.has);
    g_ptr_array_unref(model->parts);
    g_array_unref(model->steps);
    g_hash_table_unref(model->takings);
    g_free(model);
}

static const struct activity *activity_at(const GPtrArray *activities, guint place)
{
    return activities->pdata[place];
}

static double span_s(uint64_t start_ns, uint64_t end_ns)
{
    return (double)(end_ns - start_ns) / NS_PER_S;
}

static double power_w(const struct meter_step *step)
{
    return (double)step->energy_uj / UJ_PER_J / span_s(step->start_ns, step->end_ns);
}

static uint64_t counted_start_ns(const struct domain_model *model, const struct meter_step *step)
{
    return step->start_ns == model->moved.start_ns ? model->moved.end_ns
                                                   : MAX(step->start_ns, model->moved.end_ns);
}

/* Gives the step's times as they count. Without this, a window could not be finished before the
 * next reading, a second later. */
static struct span counted_span(const struct lot *lot, const struct meter_step *step,
                                enum reading_pace pace)
{
    struct span span = { counted_start_ns(lot->model, step), step->end_ns };
    bool moves = pace == READINGS_SINGLE || step->end_ns - step->start_ns >= LONG_STEP_NS;
    uint64_t edge_ns = 0;

    for (guint i = 0; i < lot->activities->len; i++) {
        edge_ns = activity_at(lot->activities, i)->span.end_ns;
        if (moves && edge_ns > span.start_ns &&
            llabs((int64_t)(edge_ns - step->end_ns)) < DOMAIN_MODEL_EDGE_NS) {
            span.end_ns = edge_ns;
            break;
        }
    }
    if (pace == READINGS_ENDED)
        span.end_ns = MIN(span.end_ns, edge_ns);
    span.start_ns = MIN(span.start_ns, span.end_ns - 1);
    return span;
}

/* Where a part has no reading yet, its latest power stands in. */
static double part_power_w(const struct domain_model *part, const struct meter_step *during)
{
    const struct meter_step *steps = (void *)part->steps->data;
    guint count = part->steps->len;
    double energy_j = 0, known_s = 0;

    for (size_t at = SEARCH_FIRST(i, count, steps[i].end_ns > during->start_ns);
         at < count && steps[at].start_ns < during->end_ns; at++) {
        double overlap_s = span_s(MAX(steps[at].start_ns, during->start_ns),
                                  MIN(steps[at].end_ns, during->end_ns));

        energy_j += power_w(&steps[at]) * overlap_s;
        known_s += overlap_s;
    }
    return known_s > 0 ? energy_j / known_s : count ? power_w(&steps[count - 1]) : 0;
}

static double own_power_w(const struct domain_model *model, const struct meter_step *step)
{
    double own_w = power_w(step);

    EACH_POINTER (struct domain_model, part, model->parts)
        own_w -= part_power_w(part, step);
    return own_w;
}

static double weight_of(const struct lot *lot, double length_s)
{
    /* Both ends of a counter's step are rounded. */
    double rounding_w = (double)lot->model->domain->resolution_uj / UJ_PER_J / length_s / sqrt(6);

    return length_s / (pow(lot->level_w, 2) + pow(rounding_w / MOMENT_NOISE, 2) * length_s + 1e-6);
}

static void add_pieces(struct lot *lot, guint step, struct span span)
{
    uint64_t first_ns = activity_at(lot->activities, 0)->span.start_ns;
    double length_ns = span.end_ns - span.start_ns;
    double blur_weight =
        span.start_ns < first_ns ? 0 : weight_of(lot, length_ns / NS_PER_S) / length_ns / length_ns;

    if (span.start_ns < first_ns)
        g_array_append_val(
            lot->pieces,
            ((struct piece){ NULL, { span.start_ns, MIN(first_ns, span.end_ns) }, step }));
    EACH_POINTER (const struct activity, activity, lot->activities) {
        struct span part = { MAX(span.start_ns, activity->span.start_ns),
                             MIN(span.end_ns, activity->span.end_ns) };

        if (part.start_ns >= part.end_ns)
            continue;
        struct piece piece = { activity, part, step };

        if (lot->shared != activity)
            lot->unsampled_share = activity_unsampled_share(activity, &lot->model->reach);
        lot->shared = activity;
        activity_measure(activity, &lot->model->reach, lot->unsampled_share, part, piece.time_ns,
                         &lot->model->moments.blur, blur_weight);
        g_array_append_val(lot->pieces, piece);
    }
}

/* The kernel counts busy time in ticks, so other programs' is only known over many short steps.
 * Returns the mean number of busy CPUs. */
static double add_other_programs(struct lot *lot)
{
    double busy_ns = 0, ours_ns = 0, length_ns = 0, measured_ns = 0;

    EACH (struct meter_step, step, lot->steps) {
        busy_ns += step->busy_ns;
        measured_ns += step->end_ns - step->start_ns;
    }
    EACH (struct piece, piece, lot->pieces) {
        length_ns += piece->time_ns[TERM_IDLE];
        for (int term = TERM_REST; term < TERMS; term++)
            ours_ns += piece->time_ns[term];
    }
    double ours = ours_ns / fmax(length_ns, 1), others = fmax(busy_ns / measured_ns - ours, 0);

    EACH (struct piece, piece, lot->pieces)
        piece->time_ns[TERM_OTHER] = others * piece->time_ns[TERM_IDLE];
    return ours + others;
}

static void learn(struct lot *lot, const struct meter_step *step, const struct piece *pieces,
                  guint count)
{
    /* The meters start a moment before the first window. */
    if (!pieces->activity && count > 1 &&
        pieces->span.end_ns - pieces->span.start_ns < DOMAIN_MODEL_EDGE_NS) {
        pieces++;
        count--;
    }
    double reading[MATRIX_SIZE] = { 0 };
    double length_ns = pieces[count - 1].span.end_ns - pieces->span.start_ns;

    /* One that was cut by time says nothing of what ran in it. */
    if (!pieces->activity || step->cut_error_uj)
        return;
    for (guint i = 0; i < count; i++) {
        for (int term = 0; term < TERMS; term++)
            reading[term] += pieces[i].time_ns[term] / length_ns;
    }
    reading[MOMENT_POWER] = own_power_w(lot->model, step);
    moments_add(&lot->model->moments, reading, length_ns / NS_PER_S,
                weight_of(lot, length_ns / NS_PER_S));
}

static void take(struct lot *lot, const struct piece *piece, int64_t energy_uj,
                 int64_t cut_error_uj)
{
    const struct activity *activity = piece->activity ?: activity_at(lot->activities, 0);
    struct takings *takings = g_hash_table_lookup(lot->model->takings, activity);
    int64_t length_ns = piece->span.end_ns - piece->span.start_ns;

    if (!takings) {
        takings = g_new0(struct takings, 1);
        takings->spans = g_array_new(FALSE, FALSE, sizeof(struct span));
        g_hash_table_insert(lot->model->takings, (void *)activity, takings);
    }
    GArray *spans = takings->spans;

    takings->energy_uj += energy_uj;
    takings->cut_error_uj += cut_error_uj;
    takings->span_ns += length_ns;
    takings->other_ns += piece->time_ns[TERM_OTHER];
    if (!piece->activity) {
        takings->late_uj += energy_uj;
        takings->late_ns += length_ns;
    } else if (spans->len &&
               g_array_index(spans, struct span, spans->len - 1).end_ns >= piece->span.start_ns) {
        g_array_index(spans, struct span, spans->len - 1).end_ns = piece->span.end_ns;
    } else {
        g_array_append_val(spans, piece->span);
    }
}

/* Each window gets the share that the model expects of what ran in it. Without a window, that is
 * not known, and the step is divided by time. */
static void divide(struct lot *lot, const struct meter_step *step, struct piece *pieces,
                   guint count)
{
    const double *price_w = lot->model->prices.power_w;
    double total = 0, so_far = 0, parts_w = power_w(step) - own_power_w(lot->model, step);
    int64_t given_uj = 0;

    for (struct piece *piece = pieces; piece < pieces + count; piece++) {
        piece->expected = (piece->span.end_ns - piece->span.start_ns) * (parts_w + 1e-6);
        for (int term = 0; pieces->activity && term < TERMS; term++)
            piece->expected += piece->time_ns[term] * price_w[term];
        total += piece->expected;
    }
    for (guint i = 0; i < count; i++) {
        so_far += pieces[i].expected;
        int64_t until_uj = i + 1 < count ? so_far / total * step->energy_uj : step->energy_uj;

        take(lot, &pieces[i], until_uj - given_uj, pieces[i].expected / total * step->cut_error_uj);
        given_uj = until_uj;
    }
}

static guint pieces_of_step(const GArray *pieces, guint first)
{
    const struct piece *all = (void *)pieces->data;
    guint end = first;

    while (end < pieces->len && all[end].step == all[first].step)
        end++;
    return end - first;
}

static void learn_and_divide(struct lot *lot, const GArray *spans)
{
    struct domain_model *model = lot->model;
    const struct meter_step *steps = (void *)lot->steps->data;
    double energy_j = 0, length_s = 0;

    EACH (struct meter_step, step, lot->steps) {
        energy_j += (double)step->energy_uj / UJ_PER_J;
        length_s += span_s(step->start_ns, step->end_ns);
    }
    lot->level_w = fmax(energy_j / length_s, model->moments.peak_w / 100);
    model->lots++;
    moments_age(&model->moments, length_s);
    for (guint i = 0; i < spans->len; i++)
        add_pieces(lot, i, g_array_index(spans, struct span, i));
    bool is_quiet = add_other_programs(lot) < QUIET_CPUS && model->moments.span_s > QUIET_AFTER_S;
    struct piece *pieces = (void *)lot->pieces->data;

    for (guint at = 0, count; (count = pieces_of_step(lot->pieces, at)); at += count)
        learn(lot, &steps[pieces[at].step], &pieces[at], count);
    if (!is_quiet || ++model->unfitted_windows == QUIET_WINDOWS) {
        prices_fit(&model->prices, &model->moments);
        model->unfitted_windows = 0;
    }
    for (guint at = 0, count; (count = pieces_of_step(lot->pieces, at)); at += count)
        divide(lot, &steps[pieces[at].step], &pieces[at], count);
}

void domain_model_advance(struct domain_model *model, const GPtrArray *activities,
                          enum reading_pace pace)
{
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step));
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(struct piece));
    struct lot lot = { model, activities, steps, pieces };
    uint64_t end_ns = activity_at(activities, activities->len - 1)->span.end_ns;
    const struct meter_step *all = (void *)model->steps->data;

    /* A GPU's steps are only kept for the domain around it. */
    if (model->domain->gpu != GPU_NONE)
        model->next = model->steps->len;
    for (; model->next < model->steps->len; model->next++) {
        struct span span = counted_span(&lot, &all[model->next], pace);

        if (span.end_ns > end_ns)
            break;
        model->moved = (struct span){ all[model->next].end_ns, span.end_ns };
        g_array_append_val(steps, all[model->next]);
        g_array_append_val(spans, span);
    }
    if (steps->len)
        learn_and_divide(&lot, spans);
    guint old = SEARCH_FIRST(i, model->next, all[i].end_ns + STEPS_KEPT_NS > end_ns);

    if (old)
        g_array_remove_range(model->steps, 0, old);
    model->next -= old;
}

bool domain_model_is_raw(const struct domain_model *model)
{
    return g_hash_table_size(model->takings) && !model->prices.knows_idle &&
           model->lots <= RAW_LOTS;
}

bool domain_model_is_pending(const struct domain_model *model, uint64_t until_ns)
{
    return model->next < model->steps->len &&
           counted_start_ns(model, &g_array_index(model->steps, struct meter_step, model->next)) <
               until_ns;
}

const struct takings *domain_model_takings(const struct domain_model *model,
                                           const struct activity *activity)
{
    return g_hash_table_lookup(model->takings, activity);
}

void domain_model_forget(struct domain_model *model, const struct activity *activity)
{
    g_hash_table_remove(model->takings, activity);
}
