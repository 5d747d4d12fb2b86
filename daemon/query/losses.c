#include "query/losses.h"

#include <inttypes.h>

#include "model/loss.h"
#include "query/catalog.h"
#include "query/coverage.h"
#include "query/meter_gaps.h"
#include "query/scan.h"
#include "query/scope.h"

static const struct facts loss_facts = { "loss", "node, process, kind, count", NULL, 1 };

bool losses_of_selected(struct reading *reading, int64_t process, void *data)
{
    return catalog_entry(reading, CATALOG_PROCESS, process)->label != NULL;
}

static bool concerns_answer(const struct reading *reading, enum loss_kind kind)
{
    const struct coverage *coverage = reading->coverage;

    if (kind == LOSS_COUNTERS_YIELDED || kind == LOSS_COUNTERS_PAUSED)
        return coverage && coverage->lacks_counts;
    return kind != LOSS_COUNTERS_ESTIMATED || (coverage && coverage->counters->len);
}

void losses_report(struct reading *reading, losses_selector *selects, void *data)
{
    int64_t counts[LOSS_KINDS] = { 0 };
    g_auto(Scan) scan = { 0 };

    meter_gaps_report(reading);
    for (scan_start(&scan, reading, &loss_facts, &reading->scope->plan); scan_next(&scan);) {
        int64_t process = scan_integer(&scan, 1);
        const char *name = scan_text(&scan, 2);

        if (!scope_has_node(reading, scan_integer(&scan, 0)) ||
            (process && !(selects && selects(reading, process, data))))
            continue;
        for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++) {
            if (g_strcmp0(loss_infos[kind].name, name) == 0)
                add_saturating(&counts[kind], scan_integer(&scan, 3));
        }
    }
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++) {
        bool is_always_shown = kind == LOSS_SAMPLES || kind == LOSS_THROTTLED ||
                               (kind == LOSS_FALLBACK_SAMPLES && selects);

        if (!concerns_answer(reading, kind))
            continue;
        if (counts[kind] || is_always_shown)
            json_object_set_new(reading->quality, loss_infos[kind].name,
                                json_integer(counts[kind]));
        if (counts[kind])
            reading_note(reading, "%" PRId64 " %s", counts[kind], loss_infos[kind].note);
    }
}
