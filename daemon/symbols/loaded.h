/* How a loader turns what it found into an image. */
#pragma once

#include "symbols/image.h"
#include "symbols/table.h"

/* Both take struct table_candidate, which they reorder: by file offset, and by address. The image
 * takes over the entries, which are indexed spans of addresses. */
struct image *image_new(GArray *candidates, const char *build_id, const struct elf_code *code,
                        GArray *entries);
/* The kernel's own code, as opposed to that of its modules, lies from first to last. */
struct image *image_new_kernel(GArray *candidates, uint64_t first, uint64_t last);
