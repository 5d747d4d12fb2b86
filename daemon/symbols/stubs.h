/* Knows the code that linkers, loaders and the kernel supply without call frame information. */
#pragma once

#include "symbols/elf_file.h"

enum stub {
    STUB_NONE,
    STUB_FRAMELESS, /* it has not touched the stack or the return address since it was called */
    STUB_ENTRY,     /* the process starts here */
    STUB_SIGRETURN, /* a signal handler returns here */
};

/* Returns where they are. vdso is the file's image if it is that, and otherwise NULL. */
GArray *stubs_find(struct elf_file *file, const void *vdso);

/* The address is in the file's own terms. */
enum stub stubs_at(const GArray *stubs, uint64_t address);
