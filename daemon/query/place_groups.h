/* Finds the group of a frame. A day has millions of them, so it remembers the latest answers. */
#pragma once

#include "query/groups.h"
#include "query/places.h"

#define PLACE_GROUPS_REMEMBERED (1 << 18)

struct place_groups {
    struct groups *groups;
    struct groups bases; /* keys without a place; the sum is their number */
    const struct group *base;
    struct remembered_group {
        uint64_t tag;
        struct group *group;
    } * remembered;
};

void place_groups_init(struct place_groups *finder, struct groups *groups);
void place_groups_clear(struct place_groups *finder);

typedef struct place_groups PlaceGroups;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PlaceGroups, place_groups_clear)

/* Sets all of the key but its function and location. */
void place_groups_enter(struct place_groups *finder, const struct group_key *key);

/* The key that was entered, with this place. */
struct group_key place_groups_key(const struct place_groups *finder, const struct place *place);

static inline struct group *place_groups_find(struct place_groups *finder,
                                              const struct place *place)
{
    uint64_t base = finder->base->sums[0], tag = base << 32 | place->label_number;
    /* One key's places lie side by side. */
    struct remembered_group *at =
        &finder->remembered[((base * HASH_ODD >> 32) + place->label_number) %
                            PLACE_GROUPS_REMEMBERED];

    if (at->tag != tag) {
        struct group_key key = place_groups_key(finder, place);

        *at = (struct remembered_group){ tag, groups_find(finder->groups, &key) };
    }
    return at->group;
}
