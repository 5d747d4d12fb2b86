#include "query/meter_gaps.h"

#include "model/gap.h"
#include "model/units.h"
#include "query/scan.h"
#include "query/scope.h"

/* A note names no more. */
#define NAMES_MAX 6

static const struct facts gap_facts = { "meter_gap", "node, domain, reason, in_total, span_ns",
                                        NULL, 1 };

struct gaps {
    int64_t span_ns[GAP_KINDS];
};

static bool shows_energy(const struct view *view)
{
    for (size_t i = 0; i < view->measure_count; i++)
        if (view->measures[i].type == TYPE_ENERGY_UJ)
            return true;
    return false;
}

/* Returns each domain's struct gaps, summed over the nodes. Other views show only the total. */
static GHashTable *sum_gaps(struct reading *reading)
{
    GHashTable *domains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &gap_facts, &reading->scope->plan); scan_next(&scan);) {
        const char *domain = scan_text(&scan, 1), *reason = scan_text(&scan, 2);

        if (!domain || !scope_has_node(reading, scan_integer(&scan, 0)) ||
            (!scan_integer(&scan, 3) && reading->request->view != &view_energy))
            continue;
        if (!g_hash_table_contains(domains, domain))
            g_hash_table_insert(domains, g_strdup(domain), g_new0(struct gaps, 1));
        struct gaps *gaps = g_hash_table_lookup(domains, domain);

        for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
            if (g_strcmp0(gap_infos[kind].name, reason) == 0)
                add_saturating(&gaps->span_ns[kind], scan_integer(&scan, 4));
    }
    return domains;
}

static void report_kind(struct reading *reading, GHashTable *domains, const GList *names,
                        enum gap_kind kind, json_t *list)
{
    g_autoptr(GString) named = g_string_new(NULL);
    int64_t longest_ns = 0;
    unsigned count = 0;

    for (; names; names = names->next) {
        const char *name = names->data;
        int64_t span_ns = ((struct gaps *)g_hash_table_lookup(domains, name))->span_ns[kind];

        if (span_ns <= 0)
            continue;
        longest_ns = MAX(longest_ns, span_ns);
        if (++count <= NAMES_MAX)
            g_string_append_printf(named, "%s%s", named->len ? ", " : "", name);
        if (kind < GAP_BORROWED)
            json_array_append_new(list, json_pack("{s:s, s:s, s:f}", "domain", name, "reason",
                                                  gap_infos[kind].name, "gap_s",
                                                  (double)span_ns / NS_PER_S));
    }
    if (!count)
        return;
    if (count > NAMES_MAX)
        g_string_append_printf(named, " and %u more", count - NAMES_MAX);
    reading_note(reading, "%s%.3f s of %s %s", count > 1 ? "up to " : "",
                 (double)longest_ns / NS_PER_S, named->str, gap_infos[kind].note);
    if (kind >= GAP_BORROWED) {
        g_autofree char *key = g_strdup_printf("energy_%s_s", gap_infos[kind].name);

        json_object_set_new(reading->quality, key, json_real((double)longest_ns / NS_PER_S));
    }
}

void meter_gaps_report(struct reading *reading)
{
    if (!shows_energy(reading->request->view))
        return;
    g_autoptr(GHashTable) domains = sum_gaps(reading);
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(domains), (GCompareFunc)g_strcmp0);
    json_auto_t *list = json_array();

    for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
        report_kind(reading, domains, names, kind, list);
    if (json_array_size(list))
        json_object_set(reading->quality, "meter_gaps", list);
}
