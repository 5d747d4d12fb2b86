/* Looks through call frame information before libdw runs it. libdw allocates for any register
 * number and any number of remembered states, so a few bytes could ask for all memory. */
#pragma once

#include "symbols/elf_file.h"

#define CFI_ENTRY_MAX_BYTES (1 << 20)
#define CFI_REGISTERS_MAX 256
#define CFI_REMEMBERED_MAX 32

/* For .eh_frame, and .eh_frame_hdr, which may be missing. */
bool cfi_check(struct elf_file *file, const struct elf_section *entries,
               const struct elf_section *index);
