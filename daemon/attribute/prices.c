#include "attribute/prices.h"

#include <glib.h>
#include <math.h>

/* A node's own services, and a daemon that is starting, stay below this. */
#define NEARLY_IDLE_CPUS 0.5
/* A line is only followed to zero load if the load's spread is at least this part of its mean. */
#define LEAST_SPREAD 0.15
/* What is assumed where the readings say nothing: how far idle power is from 0, as a share of the
 * mean power, and how far one kind of work is from another, as a share of its price. */
#define UNKNOWN_IDLE 0.3
#define UNKNOWN_PRICE 0.4
/* How far idle power is expected to be from that of the fit before, as a share of the mean. */
#define IDLE_MOVES 0.15
/* Two prices differ if their squared distance, in standard errors, is above this plus one for each
 * term in them: many terms can be divided in many ways. */
#define DISTINCT 6.0
/* Below this share of a common price's load, the other terms do not change it. */
#define TIE_MATTERS 0.1
/* How far the correction for sampling may be wrong, as a share of itself. */
#define BLUR_ERROR 1.0

/* The terms that have had a load, numbered from 0 for TERM_IDLE. */
struct problem {
    int n, terms[TERMS];
    double mean_w, load[TERMS], all_load; /* weighted means */
    double scale_w;                       /* no less than a typical price */
    double idle_w;                        /* of the fit before, or 0 */
    double blurred[TERMS]; /* the share of a term's own variation that is sampling's error */
    struct matrix information;
    double evidence[TERMS];
};

/* A normal distribution of the prices. */
struct belief {
    double mean[TERMS];
    struct matrix covariance;
};

static double square(double x)
{
    return x * x;
}

static void list_terms(struct problem *problem, const struct moments *moments)
{
    const double(*products)[MATRIX_SIZE] = moments->products.at;
    double weight = products[TERM_IDLE][TERM_IDLE];

    for (int term = 0; term < TERMS; term++) {
        if (products[term][term] <= 1e-12 * weight)
            continue;
        problem->load[problem->n] = products[TERM_IDLE][term] / weight;
        problem->all_load += term == TERM_IDLE ? 0 : problem->load[problem->n];
        problem->terms[problem->n++] = term;
    }
    problem->mean_w = products[TERM_IDLE][MOMENT_POWER] / weight;
}

/* Sets the scale, and returns whether the readings show idle power. */
static bool survey_load(struct problem *problem, const struct moments *moments)
{
    double ones[TERMS], with_power = 0, weight = moments->products.at[TERM_IDLE][TERM_IDLE];

    for (int term = 0; term < TERMS; term++) {
        ones[term] = term != TERM_IDLE;
        with_power += ones[term] * moments->products.at[term][MOMENT_POWER];
    }
    double squared = matrix_form(&moments->products, ones, TERMS);
    double variance =
        (squared - matrix_form(&moments->blur, ones, TERMS)) / weight - square(problem->all_load);

    problem->scale_w =
        with_power > 0 ? fmin(with_power / squared, moments->peak_w) : moments->peak_w;
    return problem->all_load < NEARLY_IDLE_CPUS ||
           variance > square(LEAST_SPREAD * problem->all_load);
}

/* Sampled loads vary more than the true ones, which would pull a plain fit's prices together. With
 * K for that share of the variation, a plain fit finds (1 - K) times the prices. Its inverse is
 * taken to four terms of its series, which stays finite where K is overstated. */
static void weigh_readings(struct problem *problem, const struct moments *moments)
{
    struct matrix products, blur, inverse, share, squared, shrink;
    double with_power[TERMS];
    int n = problem->n;

    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            products.at[i][j] = moments->products.at[problem->terms[i]][problem->terms[j]];
            blur.at[i][j] = moments->blur.at[problem->terms[i]][problem->terms[j]];
            inverse.at[i][j] = products.at[i][j] * (i == j ? 1 + 1e-8 : 1) + 0.05 * blur.at[i][j];
        }
        with_power[i] = moments->products.at[problem->terms[i]][MOMENT_POWER];
    }
    matrix_invert(&inverse, n);
    matrix_multiply(&share, &inverse, &blur, n);
    matrix_multiply(&squared, &share, &share, n);
    for (int i = 0; i < n; i++) {
        problem->blurred[i] = fmin(fabs(share.at[i][i]), 1);
        share.at[i][i]++;
        squared.at[i][i]++;
    }
    matrix_multiply(&shrink, &share, &squared, n);
    matrix_invert(&shrink, n);
    matrix_multiply(&squared, &products, &shrink, n);
    matrix_transpose(&shrink, n);
    matrix_multiply(&problem->information, &shrink, &squared, n);
    matrix_apply(problem->evidence, &shrink, with_power, n);
}

static double spread_w(const struct problem *problem)
{
    return problem->scale_w / 2;
}

/* Before any reading, prices lie loosely around a common one, of which next to nothing is known. */
static void believe(struct belief *belief, const struct problem *problem, double variance)
{
    int n = problem->n;
    double evidence[TERMS] = { 0 }, own = 1 / square(spread_w(problem));
    double common = own * (1 - 1 / (1 + 16.0 * (n - 1))) / MAX(n - 1, 1);

    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++)
            belief->covariance.at[i][j] =
                problem->information.at[i][j] / variance + (i && j ? (i == j) * own - common : 0);
        evidence[i] = problem->evidence[i] / variance;
    }
    /* Else the first readings of new work, which cannot tell its price yet, would move idle power.
     */
    double of_idle = 1 / square((problem->idle_w > 0 ? IDLE_MOVES : 3) * problem->mean_w);

    belief->covariance.at[0][0] += of_idle;
    evidence[0] += of_idle * problem->idle_w;
    matrix_invert(&belief->covariance, n);
    matrix_apply(belief->mean, &belief->covariance, evidence, n);
}

/* Of a reading with weight 1. Residuals that persist from one reading to the next, as a drifting
 * temperature makes them, count as fewer readings. */
static double reading_variance(const struct belief *belief, const struct problem *problem,
                               const struct moments *moments, double assumed)
{
    double residual[MATRIX_SIZE] = { [MOMENT_POWER] = -1 }, fitted = 0;

    for (int i = 0; i < problem->n; i++) {
        residual[problem->terms[i]] = belief->mean[i];
        for (int j = 0; j < problem->n; j++)
            fitted += belief->covariance.at[i][j] * problem->information.at[j][i] / assumed;
    }
    double squares = fmax(matrix_form(&moments->products, residual, MATRIX_SIZE), 0);
    double changes = fmax(matrix_form(&moments->changes, residual, MATRIX_SIZE), 0);
    double spare = fmax(moments->readings - fitted, 0);
    double persistence = changes > 0 ? 4 * squares / changes - 1 : 1;

    return (squares + square(MOMENT_NOISE) * moments->span_s / moments->readings) / (spare + 1) *
           CLAMP(persistence, 1, 1 + spare / 4);
}

/* Takes it as known that price i, less price j unless that is -1, has this value. */
static void settle(struct belief *belief, int n, int i, int j, double value_w)
{
    double(*covariance)[MATRIX_SIZE] = belief->covariance.at;
    double along[TERMS] = { 0 }, off_w = belief->mean[i] - (j < 0 ? 0 : belief->mean[j]) - value_w;

    for (int k = 0; k < n; k++)
        along[k] = covariance[k][i] - (j < 0 ? 0 : covariance[k][j]);
    double variance = along[i] - (j < 0 ? 0 : along[j]);

    if (variance <= 0)
        return;
    for (int k = 0; k < n; k++)
        belief->mean[k] -= along[k] * off_w / variance;
    matrix_add_square(&belief->covariance, along, -1 / variance, n);
}

static double squared_distance(const struct belief *belief, int i, int j)
{
    const double(*covariance)[MATRIX_SIZE] = belief->covariance.at;

    return square(belief->mean[i] - belief->mean[j]) /
           fmax(covariance[i][i] + covariance[j][j] - 2 * covariance[i][j], 1e-30);
}

/* Gives the closest two prices one value, until all that are left differ. Each term's leader is
 * the first that has its price. */
static void tie(struct belief *belief, const struct problem *problem, int leaders[TERMS])
{
    double seen[TERMS]; /* how many terms of a price the readings say anything about */
    int n = problem->n;

    for (int i = 0; i < n; i++) {
        leaders[i] = i;
        seen[i] = fmax(1 - belief->covariance.at[i][i] / square(spread_w(problem)), 0);
    }
    for (;;) {
        double least = 1;
        int first = 0, second = 0;

        for (int i = 1; i < n; i++) {
            for (int j = i + 1; leaders[i] == i && j < n; j++) {
                double part = leaders[j] == j
                                  ? squared_distance(belief, i, j) / (DISTINCT + seen[i] + seen[j])
                                  : 1;

                if (part < least) {
                    least = part;
                    first = i;
                    second = j;
                }
            }
        }
        if (!first)
            return;
        settle(belief, n, first, second, 0);
        seen[first] += seen[second];
        for (int i = second; i < n; i++)
            leaders[i] = leaders[i] == second ? first : leaders[i];
    }
}

/* Moves the mean to the likeliest prices of which none is negative, by coordinate ascent on the
 * constraints' multipliers. */
static void forbid_negative(struct belief *belief, int n, int first)
{
    double pushes[TERMS] = { 0 }, moved_w = 1;

    for (int sweep = 0; sweep < 100 && moved_w > 1e-6; sweep++) {
        moved_w = 0;
        for (int i = first; i < n; i++) {
            double variance = belief->covariance.at[i][i];
            double push = variance > 0 ? fmax(-pushes[i], -belief->mean[i] / variance) : 0;

            pushes[i] += push;
            moved_w += fabs(push * variance);
            for (int k = 0; push != 0 && k < n; k++)
                belief->mean[k] += push * belief->covariance.at[k][i];
        }
    }
}

static void write_prices(struct prices *prices, const struct problem *problem,
                         const struct belief *apart, const struct belief *tied,
                         const int leaders[TERMS])
{
    double mean_w = 0, loads[TERMS] = { 0 };

    for (int i = 1; i < problem->n; i++) {
        mean_w += fmax(tied->mean[i], 0) * problem->load[i] / problem->all_load;
        loads[leaders[i]] += problem->load[i];
    }
    prices->tied = ~UINT64_C(0);
    for (int term = TERM_IDLE + 1; term < TERMS; term++) {
        prices->power_w[term] = mean_w;
        prices->error_w[term] = UNKNOWN_PRICE * mean_w;
    }
    for (int i = 1; i < problem->n; i++) {
        int term = problem->terms[i];
        double power_w = fmax(tied->mean[leaders[i]], 0);
        double unknown_w = UNKNOWN_PRICE * fmax(power_w, mean_w);
        double variance = apart->covariance.at[i][i] + square(apart->mean[i] - power_w);
        bool is_tied = problem->load[i] < (1 - TIE_MATTERS) * loads[leaders[i]];

        /* Work that always runs together looks alike, and sampling's error passes for evidence. */
        variance +=
            square(problem->blurred[i] * (is_tied ? unknown_w : BLUR_ERROR * (power_w - mean_w)));
        prices->power_w[term] = power_w;
        prices->error_w[term] =
            sqrt(CLAMP(variance, 0, fabs(tied->covariance.at[i][i]) + square(unknown_w)));
        if (!is_tied)
            prices->tied &= ~TERM_BIT(term);
    }
}

void prices_fit(struct prices *prices, const struct moments *moments)
{
    struct problem problem = { .idle_w = prices->untied_idle_w };
    struct belief apart = { 0 }, tied;
    int leaders[TERMS] = { 0 };

    if (moments->products.at[TERM_IDLE][MOMENT_POWER] <= 0)
        return;
    list_terms(&problem, moments);
    bool shows_idle = survey_load(&problem, moments);
    double mean_span_s = moments->span_s / moments->readings;
    double variance = square(MOMENT_NOISE) * mean_span_s;

    weigh_readings(&problem, moments);
    believe(&apart, &problem, variance);
    variance = reading_variance(&apart, &problem, moments, variance);
    believe(&apart, &problem, variance);
    if (!shows_idle)
        settle(&apart, problem.n, 0, -1, prices->power_w[TERM_IDLE]);
    tied = apart;
    tie(&tied, &problem, leaders);
    forbid_negative(&tied, problem.n, !shows_idle);
    write_prices(prices, &problem, &apart, &tied, leaders);
    prices->noise = sqrt(variance);
    prices->lasting_noise = sqrt(variance / fmax(moments->span_s, 1));
    prices->knows_idle |= shows_idle;
    if (shows_idle) {
        prices->power_w[TERM_IDLE] = fmax(tied.mean[0], 0);
        prices->untied_idle_w = fmax(apart.mean[0], 0);
        prices->error_w[TERM_IDLE] =
            fmin(sqrt(fabs(apart.covariance.at[0][0]) + square(apart.mean[0] - tied.mean[0])),
                 UNKNOWN_IDLE * problem.mean_w);
    } else if (!prices->knows_idle) {
        prices->error_w[TERM_IDLE] = UNKNOWN_IDLE * problem.mean_w;
    }
}
