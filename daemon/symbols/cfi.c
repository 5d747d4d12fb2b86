#include "symbols/cfi.h"

#include "model/registers.h"
#include "symbols/elf_file.h"

#define ENTRY_BYTES 96

struct cfi {
    struct elf_file *file;
    Dwarf_CFI *tables;
    struct elf_code code;
    uint64_t entry;
};

static struct cfi *load(struct elf_file *file)
{
    g_autoptr(ElfFile) owned = file;
    GElf_Ehdr header;

    if (!file || !gelf_getehdr(file->elf, &header) || header.e_machine != REGISTERS_MACHINE ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || !elf_file_section_named(file, ".eh_frame").data)
        return NULL;
    elf_file_section_named(file, ".eh_frame_hdr");
    struct cfi *cfi = g_new(struct cfi, 1);

    *cfi = (struct cfi){ g_steal_pointer(&owned), .entry = header.e_entry };
    elf_file_find_code(file, &cfi->code);
    elf_file_stop_reading(file);
    cfi->tables = dwarf_getcfi_elf(file->elf);
    /* Without an index libdw reads entries until it finds the address, which is best done here. */
    free(cfi_frame(cfi, UINT64_MAX));
    return cfi;
}

struct cfi *cfi_load(int fd)
{
    return load(elf_file_open(fd, NULL));
}

struct cfi *cfi_load_vdso(void)
{
    return load(elf_file_open_vdso(NULL));
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->tables);
    elf_file_close(cfi->file);
    g_free(cfi);
}

size_t cfi_size_bytes(const struct cfi *cfi)
{
    return cfi ? cfi->file->read_bytes : 0;
}

Dwarf_Frame *cfi_frame(struct cfi *cfi, uint64_t offset_bytes)
{
    Dwarf_Frame *frame;

    return dwarf_cfi_addrframe(cfi->tables, elf_code_address(&cfi->code, offset_bytes), &frame)
               ? NULL
               : frame;
}

bool cfi_is_at_entry(const struct cfi *cfi, uint64_t offset_bytes)
{
    return cfi->entry && elf_code_address(&cfi->code, offset_bytes) - cfi->entry < ENTRY_BYTES;
}
