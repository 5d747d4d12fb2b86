#include "symbols/stubs.h"

#include <string.h>

#include "model/each.h"
#include "model/registers.h"

/* The dynamic loader's entry calls two functions, and then jumps to the program's. */
#define ENTRY_BYTES 96
#define PLT_ENTRY_BYTES 16
#define RANGES_MAX 64
#define IS_ARM (REGISTERS_MACHINE == EM_AARCH64)

struct range {
    uint64_t start, size_bytes;
    uint64_t stride_bytes; /* only multiples of this from the start count */
    enum stub stub;
};

static void add(GArray *stubs, struct range range)
{
    if (stubs->len < RANGES_MAX)
        g_array_append_val(stubs, range);
}

static void add_section(GArray *stubs, const char *name, const GElf_Shdr *header)
{
    struct range range = { header->sh_addr, header->sh_size, 1, STUB_FRAMELESS };

    if (!strcmp(name, ".plt")) {
        /* It starts with the code that binds lazily, which pushes; on x86 so does the end of each
         * stub. */
        uint64_t binder_bytes = (uint64_t)PLT_ENTRY_BYTES * (IS_ARM ? 2 : 1);

        range.start += binder_bytes;
        range.size_bytes -= MIN(range.size_bytes, binder_bytes);
        range.stride_bytes = IS_ARM ? 1 : PLT_ENTRY_BYTES;
    } else if (!strcmp(name, ".init") || !strcmp(name, ".fini")) {
        /* Its first instruction is where a library's first page fault comes. */
        range.size_bytes = 1;
    } else if (strcmp(name, ".iplt") != 0 && !g_str_has_prefix(name, ".plt.")) {
        return;
    }
    add(stubs, range);
}

/* Errs on the side of yes. */
static bool arm_needs_frame(uint32_t instruction)
{
    bool is_call =
        (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfeff0000) == 0xd63f0000;
    bool is_access = (instruction & 0x0a000000) == 0x08000000;
    bool is_sum =
        (instruction & 0x3f800000) == 0x11000000 || (instruction & 0x3fe00000) == 0x0b200000;

    return is_call || (is_access && (instruction >> 5 & 31) == REGISTER_SP) ||
           (is_sum && (instruction & 31) == REGISTER_SP);
}

/* Arm's vDSO has no tables, but its functions rarely need a frame. */
static void add_arm_vdso(GArray *stubs, struct elf_file *file, const uint32_t *code)
{
    struct elf_section symbols = elf_file_section_of_type(file, SHT_DYNSYM);
    struct elf_section names = elf_file_section_at(file, symbols.header.sh_link);
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(symbols.data, i, &symbol); i++) {
        size_t at = symbol.st_value / sizeof *code, end = at + symbol.st_size / sizeof *code;

        while (at < end && !arm_needs_frame(code[at]))
            at++;
        /* A handler's return address is its start, and callers are looked up just before that. */
        if (!strcmp(elf_file_string(&names, symbol.st_name), "__kernel_rt_sigreturn"))
            add(stubs,
                (struct range){ symbol.st_value - 1, symbol.st_size + 1, 1, STUB_SIGRETURN });
        else if (at == end)
            add(stubs, (struct range){ symbol.st_value, symbol.st_size, 1, STUB_FRAMELESS });
    }
}

static bool needs_no_library(struct elf_file *file)
{
    Elf_Data *tags = elf_file_section_of_type(file, SHT_DYNAMIC).data;
    GElf_Dyn tag;

    for (int i = 0; gelf_getdyn(tags, i, &tag); i++) {
        if (tag.d_tag == DT_NEEDED)
            return false;
    }
    return true;
}

GArray *stubs_find(struct elf_file *file, const void *vdso)
{
    GArray *stubs = g_array_new(FALSE, FALSE, sizeof(struct range));
    GElf_Ehdr file_header;
    GElf_Shdr header;

    if (!gelf_getehdr(file->elf, &file_header))
        return stubs;
    struct elf_section names = elf_file_section_at(file, file_header.e_shstrndx);

    for (size_t i = 1; gelf_getshdr(elf_getscn(file->elf, i), &header); i++)
        add_section(stubs, elf_file_string(&names, header.sh_name), &header);
    if (IS_ARM && vdso)
        add_arm_vdso(stubs, file, vdso);
    /* Only the loader and static programs are started by the kernel. Another file's entry point
     * may merely be where its code begins. */
    if (!vdso && needs_no_library(file))
        add(stubs, (struct range){ file_header.e_entry, ENTRY_BYTES, 1, STUB_ENTRY });
    return stubs;
}

enum stub stubs_at(const GArray *stubs, uint64_t address)
{
    EACH (struct range, range, stubs) {
        uint64_t into_bytes = address - range->start;

        if (into_bytes < range->size_bytes && into_bytes % range->stride_bytes == 0)
            return range->stub;
    }
    return STUB_NONE;
}
