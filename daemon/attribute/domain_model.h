/* One domain's readings, from their arrival until the windows that they cover have taken them, and
 * the prices that they teach. */
#pragma once

#include "attribute/charge.h"

/* A reading this close to a window's edge counts as taken at it, if it is the only one there. */
#define DOMAIN_MODEL_EDGE_NS (50 * NS_PER_MS)

struct domain_model {
    const struct domain *domain;
    struct reach reach;
    struct moments moments;
    struct prices prices;
    GPtrArray *parts; /* the models of what lies inside it and is charged to other work */

    GArray *steps; /* the latest, of which those from `next` on are not divided yet */
    guint next;
    struct span moved;   /* where the last divided step ended, and where it counted as ending */
    GHashTable *takings; /* by activity */
    unsigned unfitted_windows;
    uint64_t lots; /* how often it has learned */
};

struct domain_model *domain_model_new(const struct domain *domain);
void domain_model_free(struct domain_model *model);

enum reading_pace {
    READINGS_MANY,   /* in each window */
    READINGS_SINGLE, /* one for each window, near its end */
    READINGS_ENDED,
};

/* Learns from the steps that end within these activities, which follow one another, and divides
 * them between those. */
void domain_model_advance(struct domain_model *model, const GPtrArray *activities,
                          enum reading_pace pace);

/* Whether it has only just started, and has not seen idle power yet. */
bool domain_model_is_raw(const struct domain_model *model);

/* Whether a step that starts before this time is still to be divided. */
bool domain_model_is_pending(const struct domain_model *model, uint64_t until_ns);

/* NULL if nothing was measured in its window. */
const struct takings *domain_model_takings(const struct domain_model *model,
                                           const struct activity *activity);
void domain_model_forget(struct domain_model *model, const struct activity *activity);
