/* The function names of one ELF file or of the kernel, copied into memory. Loading may wait for a
 * file. After that an image holds no descriptor, never blocks, and is for one thread at a time. */
#pragma once

#include "symbols/elf_file.h"

struct image;

/* `separate` is the file's debug file, or NULL. Both are untrusted, and may shrink while read. */
struct image *image_load(struct elf_file *file, struct elf_file *separate);
/* The vDSO, which is the same in every 64-bit process. */
struct image *image_load_vdso(GError **error);
/* Reads /proc/kallsyms from fd and leaves it open. Fails if the addresses are hidden. The folder,
 * unless NULL, is one from kernel_cache_folder(). */
struct image *image_load_kernel(int fd, const char *cache_folder, GError **error);
void image_free(struct image *image);

/* In hexadecimal; empty if it has none. */
const char *image_build_id(const struct image *image);
size_t image_size_bytes(const struct image *image);

struct image_symbol {
    /* Where it starts, which identifies it within its image: in the file, or for the kernel from
     * the first symbol, so that no address gets out. A kernel module's distance from there would
     * give the kernel's place away, so its functions have a hash of their name, below 2^63. */
    uint64_t offset_bytes;
    const char *name; /* readable and valid UTF-8; lives as long as the image */
};

/* Finds the function that covers a file offset or, in the kernel, an address. */
gboolean image_find(struct image *image, uint64_t position, struct image_symbol *symbol);

/* For code without a symbol: the file offset at which its function starts, or UINT64_MAX. */
uint64_t image_entry_at(const struct image *image, uint64_t position);

/* The address that the file's own tables use for an offset, or UINT64_MAX. */
uint64_t image_address_of(const struct image *image, uint64_t position);

/* The symbol as the file spells it, or NULL. Any thread may call this one at any time. */
const char *image_symbol_at(const struct image *image, uint64_t position, uint64_t *start);
