#include "query/plan.h"

#include "query/times.h"

/* What one tier offers to one goal. All times are multiples of its step. */
struct offer {
    int64_t step_s;
    int64_t from_s, to_s; /* where it is whole */
    int64_t closed_until_s;
    int64_t fits_until_s; /* where it also suits the goal */
};

static size_t list_offers(const GArray *tiers, const struct plan_goal *goal, struct offer *offers)
{
    int64_t coarse_until_s = G_MAXINT64;
    size_t count = 0;

    for (size_t i = 0; i < tiers->len; i++) {
        const struct tier *tier = &g_array_index(tiers, struct tier, i);
        struct offer *offer = &offers[count];

        if (tier->step_s < goal->finest_s)
            continue;
        if (count && offer[-1].step_s == goal->preferred_s)
            coarse_until_s = round_up(offer[-1].from_s, tier->step_s);
        offer->step_s = tier->step_s;
        offer->from_s = round_up(tier->kept_from_s, tier->step_s);
        offer->closed_until_s = round_down(tier->closed_until_s, tier->step_s);
        offer->to_s = count ? offer->closed_until_s : round_up(TIME_MAX_S, tier->step_s);
        offer->fits_until_s =
            round_down(MIN(MIN(offer->to_s, goal->to_s), coarse_until_s), tier->step_s);
        if (goal->step_s % tier->step_s)
            offer->fits_until_s = 0;
        count++;
    }
    return count;
}

static bool fits(const struct offer *offer, int64_t at_s)
{
    return at_s % offer->step_s == 0 && at_s >= offer->from_s && at_s < offer->fits_until_s;
}

static void append(GArray *segments, const struct offer *offer, int64_t from_s, int64_t to_s)
{
    int64_t edge_s = CLAMP(offer->closed_until_s, from_s, to_s);
    struct segment closed = { offer->step_s, from_s, edge_s, false };
    struct segment open = { offer->step_s, edge_s, to_s, true };

    if (from_s < edge_s)
        g_array_append_val(segments, closed);
    if (edge_s < to_s)
        g_array_append_val(segments, open);
}

static void drop_from(GArray *segments, int64_t from_s)
{
    while (segments->len) {
        struct segment *last = &g_array_index(segments, struct segment, segments->len - 1);

        last->to_s = MIN(last->to_s, from_s);
        if (last->from_s < last->to_s)
            return;
        g_array_set_size(segments, segments->len - 1);
    }
}

/* Takes the coarsest tier that fits here, for as long as no coarser one does. Gives the new time,
 * which is at_s if none fits. */
static int64_t advance_exactly(GArray *segments, const struct offer *offers, size_t count,
                               int64_t at_s)
{
    int64_t until_s = G_MAXINT64;

    for (size_t i = count; i--;) {
        const struct offer *offer = &offers[i];
        int64_t next_s = round_up(MAX(at_s, offer->from_s), offer->step_s);

        if (fits(offer, at_s)) {
            until_s = MIN(until_s, offer->fits_until_s);
            append(segments, offer, at_s, until_s);
            return until_s;
        }
        if (fits(offer, next_s))
            until_s = MIN(until_s, next_s);
    }
    return at_s;
}

/* Takes the finest window that holds this moment, or else skips to the next one that is kept. */
static int64_t advance_widely(GArray *segments, const struct offer *offers, size_t count,
                              int64_t at_s)
{
    int64_t next_kept_s = G_MAXINT64;

    for (const struct offer *offer = offers; offer < offers + count; offer++) {
        int64_t start_s = round_down(at_s, offer->step_s);

        if (at_s >= offer->from_s && at_s < offer->to_s) {
            drop_from(segments, start_s);
            append(segments, offer, start_s, start_s + offer->step_s);
            return start_s + offer->step_s;
        }
        if (offer->from_s > at_s)
            next_kept_s = MIN(next_kept_s, offer->from_s);
    }
    return next_kept_s;
}

/* Gives the coarsest step used. It stops at the first one that the goal's step does not allow. */
static int64_t cover(GArray *segments, const GArray *tiers, const struct plan_goal *goal)
{
    g_autofree struct offer *offers = g_new(struct offer, tiers->len);
    size_t count = list_offers(tiers, goal, offers);
    int64_t coarsest_s = goal->finest_s;

    g_array_set_size(segments, 0);
    for (int64_t at_s = goal->from_s; at_s < goal->to_s && goal->step_s % coarsest_s == 0;) {
        int64_t next_s = advance_exactly(segments, offers, count, at_s);
        size_t last;

        at_s = next_s > at_s ? next_s : advance_widely(segments, offers, count, at_s);
        last = segments->len;
        if (last)
            coarsest_s = MAX(coarsest_s, g_array_index(segments, struct segment, last - 1).step_s);
    }
    return coarsest_s;
}

void plan_make(struct plan *plan, const GArray *tiers, struct plan_goal goal)
{
    GArray *segments = g_array_new(false, false, sizeof(struct segment));
    int64_t coarsest_s = cover(segments, tiers, &goal);

    while (goal.step_s % coarsest_s) {
        goal.step_s = round_up(goal.step_s, coarsest_s);
        coarsest_s = cover(segments, tiers, &goal);
    }
    *plan = (struct plan){ .segments = segments, .step_s = goal.step_s ? goal.step_s : coarsest_s };
    if (segments->len) {
        plan->from_s = g_array_index(segments, struct segment, 0).from_s;
        plan->to_s = g_array_index(segments, struct segment, segments->len - 1).to_s;
    }
}

void plan_clear(struct plan *plan)
{
    g_clear_pointer(&plan->segments, g_array_unref);
}
