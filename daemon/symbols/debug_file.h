/* Finds the symbols that were stripped from a file. Each function returns NULL if there are none.
 */
#pragma once

#include "symbols/elf_file.h"

#define DEBUG_FILE_EMBEDDED_MAX_BYTES (64 << 20)

/* The file below debug_dir/.build-id that has this build id. */
struct elf_file *debug_file_open_separate(const char *debug_dir, const char *build_id);

/* MiniDebugInfo: a compressed ELF file inside the stripped one. */
struct elf_file *debug_file_open_embedded(struct elf_file *file);
