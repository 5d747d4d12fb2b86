/* The call frame information of one ELF file, copied into memory. Loading may wait for the file.
 * After that it holds no descriptor, never blocks, and is for one thread at a time. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/stubs.h"

struct cfi;

/* Leaves fd open. NULL if the file is no ELF file for this machine. */
struct cfi *cfi_load(int fd);
struct cfi *cfi_load_vdso(void);
/* Both accept NULL. */
void cfi_free(struct cfi *cfi);
size_t cfi_size_bytes(const struct cfi *cfi);

/* The rules at a file offset, for the caller to free(); or NULL. If it finds any, it says for how
 * many bytes from there they hold, unless size_bytes is NULL. */
Dwarf_Frame *cfi_frame(struct cfi *cfi, uint64_t offset_bytes, uint64_t *size_bytes);

/* What is known of an offset that has no rules. */
enum stub cfi_stub(const struct cfi *cfi, uint64_t offset_bytes);
