#include "symbols/cfi.h"

#include <sys/auxv.h>

#include "collect/clocks.h"
#include "model/registers.h"
#include "symbols/cfi_check.h"

/* A look-up takes a few microseconds. Once one has been slow, they may take only a small part of
 * the time since, so that no file can hold the collector up. */
#define SLOW_NS (500 * NS_PER_US)
#define SPARE_NS (200 * NS_PER_MS)
#define TIME_PARTS 100

struct cfi {
    struct elf_file *file;
    Dwarf_CFI *tables; /* or NULL */
    GArray *stubs;
    struct elf_code code;
    uint64_t slow_since_ns, spent_ns;
};

static struct cfi *load(struct elf_file *file, const void *vdso)
{
    g_autoptr(ElfFile) owned = file;
    GElf_Ehdr header;
    Dwarf_Frame *frame = NULL;

    if (!file || !gelf_getehdr(file->elf, &header) || header.e_machine != REGISTERS_MACHINE ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    struct elf_section entries = elf_file_section_named(file, ".eh_frame");
    struct elf_section index = elf_file_section_named(file, ".eh_frame_hdr");
    struct cfi *cfi = g_new(struct cfi, 1);

    *cfi = (struct cfi){ g_steal_pointer(&owned), .stubs = stubs_find(file, vdso) };
    elf_file_find_code(file, &cfi->code);
    /* So that libdw has nothing but what is checked. */
    elf_file_stop_reading(file);
    if (entries.data && cfi_check(file, &entries, &index))
        cfi->tables = dwarf_getcfi_elf(file->elf);
    /* Without an index libdw reads entries until it finds the address, which is best done here. */
    dwarf_cfi_addrframe(cfi->tables, UINT64_MAX, &frame);
    free(frame);
    return cfi;
}

struct cfi *cfi_load(int fd)
{
    return load(elf_file_open(fd, NULL), NULL);
}

struct cfi *cfi_load_vdso(void)
{
    return load(elf_file_open_vdso(NULL), (const void *)getauxval(AT_SYSINFO_EHDR));
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    dwarf_cfi_end(cfi->tables);
    g_array_unref(cfi->stubs);
    elf_file_close(cfi->file);
    g_free(cfi);
}

size_t cfi_size_bytes(const struct cfi *cfi)
{
    return cfi ? cfi->file->read_bytes : 0;
}

Dwarf_Frame *cfi_frame(struct cfi *cfi, uint64_t offset_bytes, uint64_t *size_bytes)
{
    Dwarf_Addr address = elf_code_address(&cfi->code, offset_bytes), end;
    uint64_t start_ns = clock_raw_ns();
    int64_t start_cpu_ns = cfi->slow_since_ns ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    Dwarf_Frame *frame = NULL;

    if (cfi->spent_ns > SPARE_NS + (start_ns - cfi->slow_since_ns) / TIME_PARTS)
        return NULL;
    dwarf_cfi_addrframe(cfi->tables, address, &frame);
    /* Where they start, libdw gives too early after a restored state. */
    if (frame && size_bytes && dwarf_frame_info(frame, NULL, &end, NULL) >= 0 && end > address)
        *size_bytes = end - address;
    /* Reading the CPU clock costs as much as a look-up, but the other one also counts waiting. */
    if (cfi->slow_since_ns)
        cfi->spent_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
    else if (clock_raw_ns() > start_ns + SLOW_NS)
        cfi->slow_since_ns = start_ns;
    return frame;
}

enum stub cfi_stub(const struct cfi *cfi, uint64_t offset_bytes)
{
    return stubs_at(cfi->stubs, elf_code_address(&cfi->code, offset_bytes));
}
