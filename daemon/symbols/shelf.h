/* The binaries that are loaded, by their files' identity. Any thread may use it. */
#pragma once

#include "symbols/binary.h"

struct shelf;

/* The room must outlast it. */
struct shelf *shelf_new(struct room *room);
void shelf_free(struct shelf *shelf);

/* Returns a reference. If *is_new, the caller must load it; given NULL, it only looks. */
struct binary *shelf_claim(struct shelf *shelf, const char *identity, uint32_t owner, bool *is_new);

/* Drops those that no mapping has needed for a while. */
void shelf_trim(struct shelf *shelf, int64_t now_ns);
