#include "query/totals.h"

#include "model/loss.h"
#include "model/units.h"
#include "query/scope.h"

#define HOW_TO_WRAP                                                                                \
    "start the program with `phasor run --agent` or `phasor exec`, or link it with a flag such "   \
    "as `pkg-config --libs phasor-openmpi`"

static const struct {
    enum catalog_kind catalog;
    int column;
} details[] = {
    { CATALOG_SITE, TOTAL_SITE },
    { CATALOG_PEER, TOTAL_PEER },
    { CATALOG_SIZE, TOTAL_SIZE_CLASS },
};

bool totals_are_detailed(const struct reading *reading)
{
    bool is_used = false;

    for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
        is_used |= catalog_is_used(reading, details[i].catalog);
    return is_used;
}

bool totals_add_detail(struct reading *reading, const struct scan *scan, struct group_key *key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(details); i++) {
        enum catalog_kind kind = details[i].catalog;

        if (!catalog_is_used(reading, kind))
            continue;
        key->labels[kind] =
            catalog_entry(reading, kind, scan_integer(scan, details[i].column))->label;
        if (!key->labels[kind])
            return false;
    }
    return true;
}

/* Returns how many processes it is about. */
static unsigned note_runtime(struct reading *reading, enum fixed_statement which, const char *name,
                             enum loss_kind known_reason)
{
    g_autoptr(sqlite3_stmt) statement = statement_fixed(reading, which);
    unsigned count = 0;

    reading_bind(statement, ":from", reading->scope->plan.from_s * NS_PER_S);
    reading_bind(statement, ":to", reading->scope->plan.to_s * NS_PER_S);
    while (reading_step(reading, statement)) {
        const struct entry *process =
            catalog_entry(reading, CATALOG_PROCESS, sqlite3_column_int64(statement, 0));

        count += process->label && scope_has_node(reading, process->owner);
    }
    if (count >
        json_integer_value(json_object_get(reading->quality, loss_infos[known_reason].name)))
        reading_note(reading,
                     "%u %s sampled in %s without a wrapped call: the wrappers were not preloaded, "
                     "the library is linked statically, or a container lacks them; " HOW_TO_WRAP,
                     count, count == 1 ? "process was" : "processes were", name);
    return count;
}

void totals_note_unwrapped(struct reading *reading, bool lacks_calls)
{
    unsigned count = note_runtime(reading, STATEMENT_UNWRAPPED_MPI, "MPI", LOSS_UNWRAPPED_MPI);

    count += note_runtime(reading, STATEMENT_UNWRAPPED_SHMEM, "OpenSHMEM", LOSS_UNWRAPPED_SHMEM);
    if (!count && lacks_calls)
        reading_note(reading, "no wrapper counted such a call; for sites, peers and sizes, "
                              "" HOW_TO_WRAP);
}
