/* How a loader turns what it found into an image. */
#pragma once

#include "symbols/image.h"
#include "symbols/kernel_cache.h"

/* Reorders the struct table_candidate by file offset. The image takes over the entries, which are
 * indexed spans of addresses. */
struct image *image_new(GArray *candidates, const char *build_id, const struct elf_code *code,
                        GArray *entries);
/* Takes the table over. */
struct image *image_new_kernel(const struct kernel_names *names);
