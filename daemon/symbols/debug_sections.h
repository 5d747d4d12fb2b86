/* Copies the DWARF sections that names and lines need into memory, and shows libdw only those.
 * It then has no descriptor and no link to another file, and so opens and reads nothing. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf_file.h"
#include "symbols/input.h"
#include "symbols/room.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_ARANGES,
    DEBUG_LINE,
    DEBUG_LINE_STR,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_SECTIONS,
};

struct debug_sections {
    struct elf_file *copy;
    Dwarf *dwarf;
    struct input bytes[DEBUG_SECTIONS]; /* each is followed by a zero byte */
};

bool debug_sections_are_in(struct elf_file *file);

/* May wait for the file. False if it is damaged, or if there is no room. */
bool debug_sections_load(struct debug_sections *sections, struct elf_file *file,
                         struct share *share);
/* Also takes ones that are all zero. */
void debug_sections_clear(struct debug_sections *sections);
