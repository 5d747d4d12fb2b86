/* The executable mappings of a process. A forked child shares its parent's until either changes. */
#pragma once

#include "model/mapping.h"

/* NULL is an empty one. */
struct address_space;

struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

/* Takes the mapping's reference. It hides whatever it overlaps. */
void address_space_add(struct address_space **space, struct mapping *mapping);

struct mapping *address_space_find(const struct address_space *space, uint64_t address);
