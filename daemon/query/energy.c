/* The view `energy`: what the meters measured, and where it went. */
#include <math.h>

#include "model/units.h"
#include "query/coverage.h"
#include "query/energy_basis.h"
#include "query/groups.h"
#include "query/losses.h"
#include "query/scope.h"

enum {
    IN_TOTAL,
    MEASURED_J,
    ATTRIBUTED_J,
    IDLE_J,
    OTHER_J,
    MEAN_W,
    MEASURED_ERROR_J,
    ATTRIBUTED_ERROR_J,
    IDLE_ERROR_J,
    OTHER_ERROR_J,
    MISFIT,
    MEASURES
};

static const struct column measures[MEASURES] = {
    [IN_TOTAL] = { "in_total", TYPE_BOOLEAN, "whether it may be added to other such rows" },
    [MEASURED_J] = { "measured_j", TYPE_ENERGY_UJ, "attributed_j + idle_j + other_j" },
    [ATTRIBUTED_J] = { "attributed_j", TYPE_ENERGY_UJ, "the part that went to processes" },
    [IDLE_J] = { "idle_j", TYPE_ENERGY_UJ, "the part that an idle node would have used" },
    [OTHER_J] = { "other_j", TYPE_ENERGY_UJ, "the rest" },
    [MEAN_W] = { "mean_w", TYPE_REAL, "mean power while the meters were read" },
    [MEASURED_ERROR_J] = { "measured_error_j", TYPE_ENERGY_UJ, "from resolution and prorating" },
    [ATTRIBUTED_ERROR_J] = { "attributed_error_j", TYPE_ENERGY_UJ, "a standard error" },
    [IDLE_ERROR_J] = { "idle_error_j", TYPE_ENERGY_UJ, "a standard error" },
    [OTHER_ERROR_J] = { "other_error_j", TYPE_ENERGY_UJ, "a standard error" },
    [MISFIT] = { "misfit", TYPE_REAL, "how far the model was off each second, over measured_j" },
};

/* A group's sums. */
struct sums {
    int64_t parts_uj[3]; /* attributed, idle, other */
    int64_t span_ns;
    int64_t outside_total;
    int64_t idle_error_uj, other_error_uj, cut_error_uj, misfit_uj;
    double mean_w, rounding_uj;
};

static int64_t measured_uj(const struct sums *sums)
{
    int64_t sum_uj = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(sums->parts_uj); i++)
        add_saturating(&sum_uj, sums->parts_uj[i]);
    return sum_uj;
}

/* Sums each domain's part of each row. */
static void sum_domains(struct reading *reading, struct groups *domains, GHashTable *covered)
{
    const GPtrArray *named = reading->request->filters[DIMENSION_DOMAIN];
    bool adds_domains =
        !request_groups_by(reading->request, DIMENSION_DOMAIN) && !(named && named->len == 1);
    bool left_some_out = false;
    g_auto(Scan) scan = { 0 };

    for (scan_start(&scan, reading, &energy_facts, &reading->scope->plan); scan_next(&scan);) {
        const struct entry *domain =
            catalog_entry(reading, CATALOG_DOMAIN, scan_integer(&scan, METER_DOMAIN));
        struct group_key key = groups_key(reading, NULL, scan.window_s);
        struct sums *sums;

        key.labels[CATALOG_DOMAIN] = domain->label;
        key.labels[CATALOG_NODE] = catalog_entry(reading, CATALOG_NODE, domain->owner)->label;
        key.part[0] = domain->id;
        if (!domain->label || !key.labels[CATALOG_NODE])
            continue;
        if (adds_domains && !domain->detail) {
            left_some_out = true;
            continue;
        }
        sums = (struct sums *)groups_find(domains, &key)->sums;
        sums->outside_total = !domain->detail;
        add_saturating(&sums->span_ns, scan_integer(&scan, METER_SPAN_NS));
        for (size_t i = 0; i < G_N_ELEMENTS(sums->parts_uj); i++)
            add_saturating(&sums->parts_uj[i], scan_integer(&scan, METER_ATTRIBUTED_UJ + i));
        add_saturating(&sums->idle_error_uj, scan_integer(&scan, METER_IDLE_ERROR_UJ));
        add_saturating(&sums->other_error_uj, scan_integer(&scan, METER_OTHER_ERROR_UJ));
        add_saturating(&sums->cut_error_uj, scan_integer(&scan, METER_CUT_ERROR_UJ));
        add_saturating(&sums->misfit_uj, scan_integer(&scan, METER_MISFIT_UJ));
        sums->rounding_uj = coverage_rounding_uj(&scan);
        coverage_add_metered(&scan, covered);
    }
    if (left_some_out)
        reading_note(reading, "domains that lie inside or around others are left out of the sum; "
                              "by=domain shows them");
}

/* Power adds up by domain, since each has its own time in which it was read. */
static void add_domain(struct sums *row, const struct sums *domain)
{
    for (size_t i = 0; i < G_N_ELEMENTS(row->parts_uj); i++)
        add_saturating(&row->parts_uj[i], domain->parts_uj[i]);
    add_saturating(&row->span_ns, domain->span_ns);
    add_saturating(&row->idle_error_uj, domain->idle_error_uj);
    add_saturating(&row->other_error_uj, domain->other_error_uj);
    add_saturating(&row->cut_error_uj, domain->cut_error_uj);
    add_saturating(&row->misfit_uj, domain->misfit_uj);
    row->rounding_uj = hypot(row->rounding_uj, domain->rounding_uj);
    row->outside_total |= domain->outside_total;
    if (domain->span_ns > 0)
        row->mean_w += (double)measured_uj(domain) / UJ_PER_J / domain->span_ns * NS_PER_S;
}

static void write_errors(struct value *values, const struct sums *sums)
{
    double fit_uj = hypot(sums->idle_error_uj, sums->other_error_uj);
    double measured_error_uj = hypot(sums->rounding_uj, sums->cut_error_uj);

    values[MEASURED_ERROR_J] = value_integer(fmin(measured_error_uj, 0x1p62));
    values[ATTRIBUTED_ERROR_J] = value_integer(fmin(hypot(fit_uj, measured_error_uj), 0x1p62));
    values[IDLE_ERROR_J] = value_integer(sums->idle_error_uj);
    values[OTHER_ERROR_J] = value_integer(sums->other_error_uj);
    if (sums->misfit_uj > 0 && measured_uj(sums) > 0)
        values[MISFIT] = value_real((double)sums->misfit_uj / measured_uj(sums));
}

static void fill(struct reading *reading)
{
    g_auto(Groups) domains = { 0 };
    g_auto(Groups) rows = { 0 };
    g_autoptr(GHashTable) covered = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    uint64_t metered;

    scope_read(reading, &energy_facts);
    coverage_read(reading);
    coverage_read_energy(reading);
    groups_init(&domains, reading, sizeof(struct sums) / sizeof(int64_t));
    groups_init(&rows, reading, sizeof(struct sums) / sizeof(int64_t));
    sum_domains(reading, &domains, covered);
    for (size_t i = 0; i < domains.all->len && !reading->error; i++) {
        const struct group *domain = domains.all->pdata[i];

        add_domain((struct sums *)groups_find_whole(&rows, domain)->sums,
                   (const struct sums *)domain->sums);
    }

    table_add_columns(reading->table, measures, MEASURES);
    for (size_t i = 0; i < rows.all->len; i++) {
        const struct group *row = rows.all->pdata[i];
        const struct sums *sums = (const struct sums *)row->sums;
        struct value *values = groups_add_row(&rows, row);

        values[IN_TOTAL] = value_integer(!sums->outside_total);
        values[MEASURED_J] = value_integer(measured_uj(sums));
        for (size_t part = 0; part < G_N_ELEMENTS(sums->parts_uj); part++)
            values[ATTRIBUTED_J + part] = value_integer(sums->parts_uj[part]);
        if (sums->span_ns > 0)
            values[MEAN_W] = value_real(sums->mean_w);
        write_errors(values, sums);
    }
    if (rows.all->len)
        energy_basis_report(reading, covered, true);
    metered = reading->coverage->anywhere;
    coverage_note_energy(reading, metered, rows.all->len ? 0 : ~metered);
    losses_report(reading, NULL, NULL);
}

#define OF_ENERGY (DIMENSION_BIT(DIMENSION_NODE) | DIMENSION_BIT(DIMENSION_DOMAIN))

const struct view view_energy = {
    .name = "energy",
    .summary = "What the energy meters measured",
    .groups = OF_ENERGY | DIMENSION_BIT(DIMENSION_TIME),
    .filters = OF_ENERGY,
    .default_by = "domain",
    .default_sort = "-measured_j",
    .measures = measures,
    .measure_count = MEASURES,
    .fill = fill,
};
