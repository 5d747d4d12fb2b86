#include "query/energy_basis.h"

#include <math.h>
#include <string.h>

#include "model/energy.h"
#include "query/catalog.h"
#include "query/coverage.h"
#include "query/owner.h"
#include "query/scope.h"

/* Of what could not be told apart, the largest are named, down to this share of the energy. */
#define NAMES_MAX 12
#define NAMED_SHARE 0.02
#define DOMAINS_IN_NOTE 8

static const struct facts rule_facts = {
    "energy_rule",
    "(SELECT coalesce(p.job, 0) + 1 FROM process p WHERE p.id = process AND " SEES_PROCESS(
        "p") "), "
             "(SELECT node FROM process WHERE id = process), rule, name, energy_uj",
    NULL, 1
};

enum {
    JOB_PLUS_1, /* 0 if the caller may not see it */
    NODE,
    RULE,
    NAME,
    ENERGY_UJ
};

static const char *const rule_words[RULES] = {
    [RULE_FIT] = "by a fit of power to what ran",
    [RULE_CPU_TIME] = "by CPU time",
    [RULE_GPU_UTIL] = "by GPU utilisation",
};

struct named {
    const char *name;
    int64_t energy_uj;
};

struct rules {
    int64_t energy_uj[RULES], all_uj;
    GHashTable *named; /* by name */
};

static void add_named(struct rules *rules, const char *name, int64_t energy_uj)
{
    struct named *named = g_hash_table_lookup(rules->named, name);

    if (!named) {
        named = g_new0(struct named, 1);
        named->name = name;
        g_hash_table_insert(rules->named, (char *)name, named);
    }
    add_saturating(&named->energy_uj, energy_uj);
}

static void sum_rules(struct reading *reading, struct rules *rules, bool is_of_all_jobs)
{
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &rule_facts, &reading->scope->plan); scan_next(&scan);) {
        int64_t job = scan_integer(&scan, JOB_PLUS_1), energy_uj = scan_integer(&scan, ENERGY_UJ);

        if (job <= 0 || !(is_of_all_jobs || catalog_has_met_job(reading, job - 1)) ||
            !scope_has_node(reading, scan_integer(&scan, NODE)))
            continue;
        const char *name = scan_text(&scan, NAME), *rule_name = scan_text(&scan, RULE);

        for (enum energy_rule rule = 0; rule < RULES; rule++) {
            if (g_strcmp0(rule_name, energy_rule_name(rule)) == 0)
                add_saturating(&rules->energy_uj[rule], energy_uj);
        }
        add_saturating(&rules->all_uj, energy_uj);
        if (name && *name)
            add_named(rules, name, energy_uj);
    }
}

static json_t *joules(int64_t energy_uj)
{
    return value_to_json(value_integer(energy_uj), TYPE_ENERGY_UJ);
}

static int by_energy(const void *a, const void *b)
{
    const struct named *x = a, *y = b;

    return (x->energy_uj < y->energy_uj) - (x->energy_uj > y->energy_uj)
               ?: strcmp(x->name, y->name);
}

static json_t *report_indistinct(struct reading *reading, const struct rules *rules)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(rules->named), by_energy);
    g_autoptr(GString) names = g_string_new(NULL);
    json_t *list = json_array();

    for (const GList *at = all; at && json_array_size(list) < NAMES_MAX; at = at->next) {
        const struct named *named = at->data;

        if (named->energy_uj < NAMED_SHARE * rules->all_uj)
            break;
        json_array_append_new(
            list, json_pack("{ss so}", "name", named->name, "energy_j", joules(named->energy_uj)));
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", named->name);
    }
    if (names->len)
        reading_note(reading,
                     "energy is split by CPU time where the readings cannot tell these apart, from "
                     "each other or from other work: %s",
                     names->str);
    return list;
}

static json_t *list_domains(GHashTable *domains, GString *note, double *misfit)
{
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(domains), (GCompareFunc)strcmp);
    double measured_uj = 0, misfit_uj = 0;
    json_t *list = json_array();

    for (const GList *at = names; at; at = at->next) {
        const struct metered *domain = g_hash_table_lookup(domains, at->data);

        if (json_array_size(list) < DOMAINS_IN_NOTE)
            g_string_append_printf(note, "%s %s", at->prev ? "," : "", (char *)at->data);
        json_array_append_new(list, json_string(at->data));
        measured_uj += domain->misfit_uj ? domain->measured_uj : 0;
        misfit_uj += domain->misfit_uj;
    }
    if (json_array_size(list) > DOMAINS_IN_NOTE)
        g_string_append_printf(note, " and %zu more", json_array_size(list) - DOMAINS_IN_NOTE);
    *misfit = measured_uj > 0 ? misfit_uj / measured_uj : NAN;
    return list;
}

void energy_basis_report(struct reading *reading, GHashTable *domains, bool is_of_all_jobs)
{
    g_autoptr(GHashTable) named = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GString) note = g_string_new("energy covers");
    struct rules rules = { .named = named };
    const char *separator = "; its split is an estimate:";
    double misfit;
    json_t *basis = json_pack("{so}", "domains", list_domains(domains, note, &misfit));

    sum_rules(reading, &rules, is_of_all_jobs);
    for (enum energy_rule rule = 0; rule < RULES; rule++) {
        g_autofree char *key = g_strconcat("by_", energy_rule_name(rule), "_j", NULL);
        double percent = 100.0 * rules.energy_uj[rule] / MAX(rules.all_uj, 1);

        json_object_set_new(basis, key, joules(rules.energy_uj[rule]));
        if (percent < 0.5)
            continue;
        g_string_append_printf(note, "%s %.0f%% %s", separator, percent, rule_words[rule]);
        separator = ",";
    }
    json_object_set_new(basis, "misfit",
                        isnan(misfit) ? json_null() : value_to_json(value_real(misfit), TYPE_REAL));
    json_object_set_new(basis, "idle_known", json_boolean(!reading->coverage->has_unfitted));
    if (!isnan(misfit))
        g_string_append_printf(note, "; the model was off the readings by %.1f%%", 100 * misfit);
    reading_note(reading, "%s", note->str);
    json_object_set_new(basis, "indistinct", report_indistinct(reading, &rules));
    json_object_set_new(reading->quality, "energy", basis);
}
