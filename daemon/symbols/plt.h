/* Names the stubs through which a file calls other libraries. */
#pragma once

#include "symbols/elf_file.h"

/* Appends struct table_candidate, by address. */
void plt_propose(struct elf_file *file, GArray *candidates);
