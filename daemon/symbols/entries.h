/* Where functions begin and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/spans.h"

/* Gives indexed spans of addresses, whose value is 1 for the code that ends a signal handler. */
GArray *entries_read(struct elf_file *file);
