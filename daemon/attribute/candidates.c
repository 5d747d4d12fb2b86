#include "attribute/candidates.h"

#include <math.h>
#include <string.h>

#include "model/each.h"
#include "model/hash.h"

/* A score is the CPU time of about this many windows. */
#define MEMORY_WINDOWS 10
/* To get a term, work needs this much of a window, and twice the score of the one that it ousts. */
#define LEAST_SHARE 0.005
#define LEAST_SAMPLES 3
#define INDEX_SLOTS 256
#define TALLIES_MAX 4096
/* Ranks load a program at different addresses, but at the same place in a page. */
#define PAGE_MASK 0xfff

/* Of the keys that come to it, it ends with the one that has most of the time, if there is one. So
 * any number of names takes the same memory. */
struct tally {
    uint64_t key;
    int64_t lead_ns;
    uint32_t samples, row;
};

struct candidates {
    function_namer *name_function;
    void *data;
    struct candidate of[TERMS];
    uint8_t index[INDEX_SLOTS]; /* terms by key, or 0 */
    struct tally tallies[TALLIES_MAX];
};

struct candidates *candidates_new(function_namer *name_function, void *data)
{
    struct candidates *candidates = g_new0(struct candidates, 1);

    candidates->name_function = name_function;
    candidates->data = data;
    return candidates;
}

void candidates_free(struct candidates *candidates)
{
    for (int term = 0; term < TERMS; term++)
        g_free((char *)candidates->of[term].name);
    g_free(candidates);
}

const struct candidate *candidates_get(const struct candidates *candidates, int term)
{
    return &candidates->of[term];
}

static bool is_waiting(const struct series_key *series)
{
    return series->state != STATE_COMPUTE && series->state != STATE_KERNEL &&
           series->state != STATE_UNKNOWN;
}

/* An inferred region or task has no site, so there the functions say more. */
static bool goes_by_phase(const struct series_key *series)
{
    return series->path && (series->path->origin != PHASE_INFERRED || is_waiting(series));
}

static uint64_t own_key(const struct code_row *row)
{
    const struct series_key *series = &row->usage.series;
    uint64_t key = hash_mix(row->owner, is_waiting(series) ? series->state : STATE_COMPUTE);

    if (!goes_by_phase(series))
        return hash_mix(key, is_waiting(series) ? 0 : row->function) | 1;
    if (row->site && !is_waiting(series) && phase_path_family(series->path) == FAMILY_OPENMP)
        key = hash_mix(key, row->site & PAGE_MASK);
    return hash_mix(key, series->path->name_hash) | 1;
}

static char *own_name(const struct candidates *candidates, const struct code_row *row)
{
    const struct series_key *series = &row->usage.series;

    if (goes_by_phase(series) && is_waiting(series) && series->path->origin == PHASE_USER)
        return g_strdup_printf("%s (%s)", series->path->name, state_names[series->state]);
    if (goes_by_phase(series))
        return g_strdup(series->path->name);
    if (is_waiting(series))
        return g_strdup(state_names[series->state]);
    return row->usage.samples ? candidates->name_function(candidates->data, row)
                              : g_strdup("[unsampled]");
}

static uint8_t *index_slot(struct candidates *candidates, uint64_t key)
{
    unsigned slot = (key >> 32) % INDEX_SLOTS;

    while (candidates->index[slot] && candidates->of[candidates->index[slot]].key != key)
        slot = (slot + 1) % INDEX_SLOTS;
    return &candidates->index[slot];
}

static void make_index(struct candidates *candidates)
{
    memset(candidates->index, 0, sizeof candidates->index);
    for (int term = TERM_FIRST_CANDIDATE; term < TERMS; term++) {
        if (candidates->of[term].key)
            *index_slot(candidates, candidates->of[term].key) = term;
    }
}

static void count(struct tally *tally, uint64_t key, const struct code_row *row, uint32_t number)
{
    if (tally->key != key && tally->lead_ns > row->usage.amount) {
        tally->lead_ns -= row->usage.amount;
        return;
    }
    if (tally->key != key)
        *tally = (struct tally){ key, .row = number };
    tally->lead_ns += row->usage.amount;
    tally->samples += row->usage.samples ? 1 : LEAST_SAMPLES;
}

/* One window's choice. */
struct round {
    struct candidates *candidates;
    const struct code_row *rows;
    guint row_count;
    uint8_t *terms;
    uint64_t *keys;         /* 0 for a row that has no CPU time, or has its term */
    const int64_t *amounts; /* those of the rows, which are too large to pass over often */
    uint64_t salt, used, renewed;
    int64_t least_ns;
};

static void give_terms(struct round *round)
{
    for (guint i = 0; i < round->row_count; i++) {
        int term = round->keys[i] ? *index_slot(round->candidates, round->keys[i]) : 0;

        if (!term)
            continue;
        round->terms[i] = term;
        round->keys[i] = 0;
        round->used |= TERM_BIT(term);
        round->candidates->of[term].score_ns += round->amounts[i];
    }
}

static void admit(struct round *round, const struct tally *tally, bool is_rest)
{
    struct candidate *of = round->candidates->of;
    const struct code_row *row = &round->rows[tally->row];
    const struct phase_path *path = row->usage.series.path;
    double score_ns = (double)tally->lead_ns * MEMORY_WINDOWS;
    int weakest = TERM_FIRST_CANDIDATE;

    for (int term = TERM_FIRST_CANDIDATE; term < TERMS; term++)
        weakest = of[term].score_ns < of[weakest].score_ns ? term : weakest;
    if (score_ns <= (round->renewed & TERM_BIT(weakest) ? 1 : 2) * of[weakest].score_ns)
        return;
    for (guint i = 0; round->used & TERM_BIT(weakest) && i < round->row_count; i++)
        round->terms[i] = round->terms[i] == weakest ? TERM_REST : round->terms[i];
    g_free((char *)of[weakest].name);
    of[weakest] =
        (struct candidate){ tally->key, row->owner,
                            is_rest ? g_strdup("") : own_name(round->candidates, row),
                            !is_rest && path && path->origin != PHASE_INFERRED, score_ns };
    round->used &= ~TERM_BIT(weakest);
    round->renewed |= TERM_BIT(weakest);
}

static void choose(struct round *round, bool is_rest)
{
    struct tally *tallies = round->candidates->tallies;
    guint size = MIN(TALLIES_MAX, 64U << g_bit_storage(MIN(round->row_count, TALLIES_MAX)));
    bool has_admitted = false;

    give_terms(round);
    memset(tallies, 0, size * sizeof *tallies);
    for (guint i = 0; i < round->row_count; i++) {
        if (round->keys[i])
            count(&tallies[hash_mix(round->keys[i], round->salt) & (size - 1)], round->keys[i],
                  &round->rows[i], i);
    }
    for (guint i = 0; i < size; i++) {
        if (tallies[i].samples >= LEAST_SAMPLES && tallies[i].lead_ns >= round->least_ns) {
            admit(round, &tallies[i], is_rest);
            has_admitted = true;
        }
    }
    if (has_admitted) {
        make_index(round->candidates);
        give_terms(round);
    }
}

uint64_t candidates_choose(struct candidates *candidates, const struct window *window,
                           uint8_t *terms)
{
    g_autofree uint64_t *keys = g_new0(uint64_t, window->code->len);
    g_autofree uint64_t *rest_keys = g_new(uint64_t, window->code->len);
    g_autofree int64_t *amounts = g_new(int64_t, window->code->len);
    struct round round = {
        candidates,    (void *)window->code->data, window->code->len, terms, keys, amounts,
        window->time_s
    };
    int64_t cpu_ns = 0;

    for (int term = TERM_FIRST_CANDIDATE; term < TERMS; term++)
        candidates->of[term].score_ns =
            floor(candidates->of[term].score_ns * (1 - 1.0 / MEMORY_WINDOWS));
    for (guint i = 0; i < round.row_count; i++) {
        terms[i] = TERM_REST;
        if (round.rows[i].usage.event != EVENT_CPU_CLOCK)
            continue;
        keys[i] = own_key(&round.rows[i]);
        rest_keys[i] = hash_mix(round.rows[i].owner, STATES) | 1;
        amounts[i] = round.rows[i].usage.amount;
        cpu_ns += amounts[i];
    }
    round.least_ns = LEAST_SHARE * cpu_ns;
    choose(&round, false);
    for (guint i = 0; i < round.row_count; i++)
        keys[i] = keys[i] ? rest_keys[i] : 0;
    choose(&round, true);
    return round.renewed;
}
