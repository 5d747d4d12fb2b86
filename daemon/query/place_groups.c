#include "query/place_groups.h"

void place_groups_init(struct place_groups *finder, struct groups *groups)
{
    *finder = (struct place_groups){
        .groups = groups,
        .remembered = g_new0(struct remembered_group, PLACE_GROUPS_REMEMBERED),
    };
    groups_init(&finder->bases, groups->reading, 1);
}

void place_groups_clear(struct place_groups *finder)
{
    groups_clear(&finder->bases);
    g_free(finder->remembered);
}

void place_groups_enter(struct place_groups *finder, const struct group_key *key)
{
    struct group *base = groups_find(&finder->bases, key);

    if (!base->sums[0])
        base->sums[0] = finder->bases.all->len;
    finder->base = base;
}

struct group_key place_groups_key(const struct place_groups *finder, const struct place *place)
{
    struct group_key key = finder->base->key;

    key.labels[CATALOG_FUNCTION] = place->function_label;
    key.labels[CATALOG_LOCATION] = place->location_label;
    return key;
}
