/* Lines and inlined functions from one file's DWARF. Loading may wait for the file. After that it
 * holds no descriptor, never blocks, and is for one thread at a time. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/room.h"

#define DEBUG_INFO_PLACES_MAX 64

struct debug_info;

/* `common` is the file that dwz moved parts of it to, or NULL. The share must outlast the result,
 * which is NULL if the file is damaged or there is no room. */
struct debug_info *debug_info_load(struct elf_file *file, struct elf_file *common,
                                   struct share *share);
/* Accepts NULL. */
void debug_info_free(struct debug_info *info);

/* Its strings are valid UTF-8, last as long as the debug_info, and are equal only if they are the
 * same. Either may be NULL. */
struct debug_place {
    const char *function, *source;
    uint32_t line;
};

/* Gives the inlined functions at an address, innermost first, and then the place in the function
 * that has the code, without its name. Returns how many: 0 if nothing is known. */
unsigned debug_info_find(struct debug_info *info, uint64_t address,
                         struct debug_place places[DEBUG_INFO_PLACES_MAX]);
