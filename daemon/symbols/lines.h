/* The line table of one DWARF unit. libdw's reader cannot be stopped, and joins every file's name
 * to its directory at once, so that a megabyte of input can ask it for a hundred gigabytes. */
#pragma once

#include "symbols/debug_sections.h"
#include "symbols/effort.h"

#define LINES_PATH_MAX_BYTES 1024

struct lines;

/* It points into the sections. If the table is damaged or the effort runs out, it holds what came
 * before. */
struct lines *lines_read(const struct debug_sections *sections, Dwarf_Die *unit,
                         struct effort *effort);
/* Accepts NULL. */
void lines_free(struct lines *lines);

/* Gives 0 if the address has no line. */
uint32_t lines_find(const struct lines *lines, uint64_t address, uint32_t *file);

/* As valid UTF-8, for the caller to free; or NULL. */
char *lines_path(const struct lines *lines, uint64_t file);
