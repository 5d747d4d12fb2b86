/* Finds what was stripped from a file. Each function may wait, and returns NULL if there is none.
 */
#pragma once

#include <sys/stat.h>

#include "opener/opener.h"
#include "symbols/elf_file.h"

#define DEBUG_FILE_EMBEDDED_MAX_BYTES (64 << 20)

/* Where to look, for one binary. */
struct debug_places {
    const char *debug_dir;
    const char *path; /* the binary's, as its process sees it */
    struct stat status;
    /* For what only a process that has it mapped at that address can see. May be NULL. */
    struct opener *opener;
    uint32_t pid;
    uint64_t address;
};

/* The separate debug file, by build id or by .gnu_debuglink. */
struct elf_file *debug_file_find(const struct debug_places *places, struct elf_file *file);

/* The file that dwz moved parts of a file's DWARF to. */
struct elf_file *debug_file_find_common(const struct debug_places *places, struct elf_file *file);

/* MiniDebugInfo: a compressed ELF file inside the stripped one. */
struct elf_file *debug_file_open_embedded(struct elf_file *file);
