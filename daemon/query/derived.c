#include "query/derived.h"

#include <string.h>

#include "model/each.h"
#include "model/formula.h"
#include "model/units.h"
#include "query/coverage.h"
#include "query/scope.h"

#define MAX_RULES 64
/* Events start and stop a moment apart. */
#define SAME_SHARE 0.95

struct term {
    size_t column, input;
    double weight;
    bool is_divisor;
    uint64_t inputs; /* of its rule */
};

/* A formula whose inputs were all counted somewhere in the range. Nodes share it. */
struct rule {
    const char *text;
    size_t column;
    uint64_t inputs; /* as bits of the coverage */
    struct term terms[FORMULA_MAX_TERMS];
    size_t term_count;
};

struct derived_column {
    const char *name;
    bool is_noted_missing, is_noted_sparse;
};

/* How long each counter was on in a window, and last the clock. */
struct spans {
    int64_t node, window_s;
    int64_t enabled_ns[];
};

struct derived {
    struct reading *reading;
    const GArray *counters;
    GArray *columns, *rules;
    GHashTable *node_rules; /* by node, a GByteArray of places in rules, the newest formula first */
    GHashTable *spans;
    struct spans *entered;
    GArray *terms; /* that hold in the entered window */
};

static const struct facts span_facts = { "coverage", "node, event, enabled_ns", "running_ns > 0",
                                         1 };

bool derived_name_is_taken(const char *name)
{
    static const struct column builtin[] = { DERIVED_COLUMNS };

    for (size_t i = 0; i < G_N_ELEMENTS(builtin); i++) {
        if (g_str_equal(builtin[i].name, name))
            return false;
    }
    for (size_t i = 0; i < view_usage.measure_count; i++) {
        if (g_str_equal(view_usage.measures[i].name, name))
            return true;
    }
    for (enum dimension_id id = 0; id < DIMENSIONS; id++) {
        if (view_usage.groups & DIMENSION_BIT(id) && g_str_equal(dimensions[id].column.name, name))
            return true;
    }
    return false;
}

/* Gives the number of counters if there is none. */
static size_t find_counter(const struct derived *derived, const char *name, const char *suffix)
{
    g_autofree char *whole = g_strconcat(name, suffix, NULL);
    size_t i = 0;

    while (i < derived->counters->len &&
           g_ascii_strcasecmp(g_array_index(derived->counters, struct counter, i).name, whole) != 0)
        i++;
    return i;
}

static size_t find_or_add_column(struct derived *derived, const char *name)
{
    struct derived_column column = { g_string_chunk_insert_const(derived->reading->texts, name) };

    for (size_t i = 0; i < derived->columns->len; i++) {
        if (g_array_index(derived->columns, struct derived_column, i).name == column.name)
            return i;
    }
    g_array_append_val(derived->columns, column);
    return derived->columns->len - 1;
}

/* With a suffix, a formula is about the events of user space or of the kernel alone. */
static bool bind_inputs(const struct derived *derived, const GArray *terms, const char *suffix,
                        struct rule *rule)
{
    EACH (struct formula_term, term, terms) {
        struct term bound = { 0, DERIVED_CPU_TIME, term->weight, term->is_divisor };

        if (g_ascii_strcasecmp(term->input, FORMULA_CPU_TIME) == 0) {
            bound.weight /= NS_PER_S;
        } else {
            bound.input = find_counter(derived, term->input, suffix);
            if (bound.input == derived->counters->len)
                return false;
            rule->inputs |= UINT64_C(1) << bound.input;
        }
        rule->terms[rule->term_count++] = bound;
    }
    return rule->inputs != 0;
}

/* Gives its place. */
static size_t find_or_add_rule(struct derived *derived, const struct rule *rule)
{
    for (size_t i = 0; i < derived->rules->len; i++) {
        const struct rule *known = &g_array_index(derived->rules, struct rule, i);

        if (known->text == rule->text && known->column == rule->column)
            return i;
    }
    g_array_append_vals(derived->rules, rule, 1);
    return derived->rules->len - 1;
}

static void add_formula(struct derived *derived, int64_t node, const char *column, const char *text)
{
    static const char *const suffixes[] = { "", ":u", ":k" };
    g_autoptr(GArray) terms = column && text ? formula_parse(text, NULL) : NULL;
    GByteArray *places = g_hash_table_lookup(derived->node_rules, ID_KEY(node));

    if (!places)
        g_hash_table_insert(derived->node_rules, ID_KEY(node), places = g_byte_array_new());
    if (!terms)
        reading_note(derived->reading, "a damaged formula in the store is left out");
    for (size_t i = 0; terms && i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *name = g_strconcat(column, suffixes[i], NULL);
        struct rule rule = { text };

        if (!bind_inputs(derived, terms, suffixes[i], &rule))
            continue;
        if (derived_name_is_taken(name) ||
            find_counter(derived, name, "") < derived->counters->len) {
            reading_note(derived->reading,
                         "the formula for %s is left out, since another column "
                         "has that name",
                         name);
        } else if (derived->rules->len == MAX_RULES) {
            reading_note(derived->reading, "only the first %d formulas are used", MAX_RULES);
        } else {
            rule.column = find_or_add_column(derived, name);
            g_byte_array_append(places, &(guint8){ find_or_add_rule(derived, &rule) }, 1);
        }
    }
}

static guint spans_hash(gconstpointer spans)
{
    return hash_pair(((const struct spans *)spans)->node, ((const struct spans *)spans)->window_s);
}

static gboolean spans_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(struct spans)) == 0;
}

static void read_spans(struct derived *derived)
{
    struct reading *reading = derived->reading;
    size_t count = derived->counters->len;
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &span_facts, &reading->scope->plan); scan_next(&scan);) {
        struct spans key = { scan_integer(&scan, 0), scan.window_s };
        struct spans *spans = g_hash_table_lookup(derived->spans, &key);
        int64_t event = scan_integer(&scan, 1);
        size_t place = coverage_find_counter(reading->coverage, event);

        if (!spans) {
            spans = g_malloc0(sizeof *spans + (count + 1) * sizeof *spans->enabled_ns);
            *spans = key;
            g_hash_table_add(derived->spans, spans);
        }
        if (place < count || !event)
            add_saturating(&spans->enabled_ns[place], scan_span_ns(&scan, 2));
    }
}

struct derived *derived_new(struct reading *reading)
{
    struct derived *derived = g_new(struct derived, 1);
    g_autoptr(sqlite3_stmt) formulas = statement_fixed(reading, STATEMENT_FORMULAS);

    *derived = (struct derived){
        .reading = reading,
        .counters = reading->coverage->counters,
        .columns = g_array_new(false, false, sizeof(struct derived_column)),
        .rules = g_array_new(false, false, sizeof(struct rule)),
        .node_rules = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_byte_array_unref),
        .spans = g_hash_table_new_full(spans_hash, spans_equal, g_free, NULL),
        .terms = g_array_new(false, false, sizeof(struct term)),
    };
    while (reading_step(reading, formulas)) {
        int64_t node = sqlite3_column_int64(formulas, 0);

        if (scope_has_node(reading, node))
            add_formula(derived, node, reading_text(reading, formulas, 1),
                        reading_text(reading, formulas, 2));
    }
    if (derived->rules->len)
        read_spans(derived);
    return derived;
}

void derived_free(struct derived *derived)
{
    g_array_unref(derived->columns);
    g_array_unref(derived->rules);
    g_hash_table_unref(derived->node_rules);
    g_hash_table_unref(derived->spans);
    g_array_unref(derived->terms);
    g_free(derived);
}

size_t derived_count(const struct derived *derived)
{
    return derived->columns->len;
}

/* Returns whether the rule holds in the window. A ratio does only if its inputs were on for the
 * same time, or a pause of the counters would lower every rate. */
static bool enter_rule(struct derived *derived, const struct rule *rule)
{
    const int64_t *enabled_ns = derived->entered->enabled_ns;
    size_t clock = derived->counters->len;
    int64_t least_ns = INT64_MAX, most_ns = 0;

    for (size_t i = 0; i < rule->term_count; i++) {
        int64_t input_ns = enabled_ns[MIN(rule->terms[i].input, clock)];

        least_ns = MIN(least_ns, input_ns);
        most_ns = MAX(most_ns, input_ns);
    }
    bool is_ratio = rule->terms[rule->term_count - 1].is_divisor;

    if (!least_ns || (is_ratio && (double)least_ns < SAME_SHARE * (double)most_ns))
        return false;
    for (size_t i = 0; i < rule->term_count; i++) {
        struct term term = rule->terms[i];

        term.column = rule->column;
        term.inputs = rule->inputs;
        g_array_append_val(derived->terms, term);
    }
    return true;
}

void derived_enter(struct derived *derived, int64_t node, int64_t window_s)
{
    struct spans key = { node, window_s };

    if (!derived->rules->len || (derived->entered && spans_equal(derived->entered, &key)))
        return;
    const GByteArray *places = g_hash_table_lookup(derived->node_rules, ID_KEY(node));
    uint64_t done = 0;

    derived->entered = g_hash_table_lookup(derived->spans, &key);
    g_array_set_size(derived->terms, 0);
    for (size_t i = 0; places && derived->entered && i < places->len; i++) {
        const struct rule *rule = &g_array_index(derived->rules, struct rule, places->data[i]);

        if (!(done >> rule->column & 1) && !(rule->inputs & derived->reading->coverage->dropped) &&
            enter_rule(derived, rule))
            done |= UINT64_C(1) << rule->column;
    }
}

void derived_add(const struct derived *derived, struct derived_sums *sums, size_t input,
                 int64_t samples, int64_t amount)
{
    EACH (const struct term, term, derived->terms) {
        struct derived_sums *column = &sums[term->column];

        column->is_ratio |= term->is_divisor;
        column->inputs |= term->inputs;
        if (term->input != input)
            continue;
        column->has_counts |= input != DERIVED_CPU_TIME;
        column->sides[term->is_divisor] += term->weight * (double)amount;
        add_saturating(&column->samples[term->is_divisor], samples);
    }
}

void derived_add_columns(const struct derived *derived)
{
    EACH (struct derived_column, column, derived->columns)
        table_add_columns(derived->reading->table, &(struct column){ column->name, TYPE_REAL }, 1);
}

void derived_write(struct derived *derived, const struct derived_sums *sums, uint64_t uncovered,
                   struct value *values)
{
    EACH (struct derived_column, column, derived->columns) {
        /* A difference of two sampled counts can fall below 0 by chance. */
        double value = MAX(sums->sides[0], 0) / (sums->is_ratio ? sums->sides[1] : 1);

        if (!sums->has_counts && (!sums->inputs || sums->inputs & uncovered)) {
            if (!column->is_noted_missing)
                reading_note(
                    derived->reading,
                    "%s is null where its events were not all counted, or not for the same time",
                    column->name);
            column->is_noted_missing = true;
        } else if (sums->is_ratio &&
                   (MIN(sums->samples[0], sums->samples[1]) < DERIVED_LEAST_SAMPLES ||
                    sums->sides[1] <= 0)) {
            if (!column->is_noted_sparse)
                reading_note(derived->reading,
                             "%s is null where a side of its ratio has fewer than %d samples",
                             column->name, DERIVED_LEAST_SAMPLES);
            column->is_noted_sparse = true;
        } else {
            *values = value_real(value);
        }
        sums++;
        values++;
    }
}
