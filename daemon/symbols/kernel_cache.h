/* Keeps the kernel's functions from one `phasor run` to the next. Listing them takes the kernel
 * longer than a quarter of a minute's samples take phasor. */
#pragma once

#include "symbols/table.h"

struct kernel_names {
    struct table table;
    uint64_t first, last; /* of the kernel's own functions, as opposed to its modules' */
};

/* A folder on this node that only the caller can enter, or NULL. It is made if it is missing. */
char *kernel_cache_folder(void);

/* What the functions depend on: the boot, and the modules that are loaded. */
char *kernel_cache_key(void);

/* False unless the folder holds sound ones for that key. */
bool kernel_cache_read(const char *folder, const char *key, struct kernel_names *names);
void kernel_cache_write(const char *folder, const char *key, const struct kernel_names *names);
