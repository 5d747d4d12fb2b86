/* The executable mappings of a process. A forked child shares its parent's until either changes. */
#pragma once

#include "model/mapping.h"

/* NULL is an empty one. */
struct address_space;

struct address_space *address_space_ref(struct address_space *space);
void address_space_unref(struct address_space *space);

/* Takes the mapping's reference. It hides whatever it overlaps. */
void address_space_add(struct address_space **space, struct mapping *mapping);

/* Gives a forked child its own mappings, except where the file has been found. Files and perf maps
 * are looked for through a process, and what that gives for one must not stick to the other. */
void address_space_part(struct address_space **space, int64_t time_ns);

struct mapping *address_space_find(const struct address_space *space, uint64_t address);
/* The first that is visible from *address up to end, or NULL. Moves *address past that part. */
struct mapping *address_space_next(const struct address_space *space, uint64_t *address,
                                   uint64_t end);

/* Differs after every change, and from any other space's. */
uint64_t address_space_serial(const struct address_space *space);
