/* Writes closed windows to a store. */
#pragma once

#include "model/window.h"
#include "store/tiers.h"

struct writer_setup {
    const char *path, *node, *boot_id;
    struct retention retention;
    const GArray *formulas; /* struct formula, which must last; may be NULL */
};

struct writer;

/* Fills in the resumption, which the caller clears, also after a failure. */
struct writer *writer_new(const struct writer_setup *setup, struct resumption *resumption,
                          GError **error);
void writer_free(struct writer *writer);

/* Writes all of the windows, whose code rows are named, or none. After a failure, the same ones
 * can be given again. */
bool writer_write(struct writer *writer, struct window *const *windows, size_t count,
                  GError **error);

/* As of the last roll-up. */
int64_t writer_size_bytes(const struct writer *writer);
