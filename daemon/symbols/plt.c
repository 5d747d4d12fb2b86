/* Follows each stub to the slot that it jumps through, whose relocation names the callee. Linkers
 * differ in the order and the size of stubs, so counting them would give wrong names. */
#include "symbols/plt.h"

#include <stdlib.h>
#include <string.h>

#include "symbols/table.h"

#define STUB_BYTES 16

/* Each gives the address of the slot, or 0 if no stub starts here. */
static uint64_t slot_on_x86_64(const uint8_t *code, uint64_t address)
{
    static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa }, bnd = 0xf2;
    static const uint8_t jump[] = { 0xff, 0x25 };
    size_t at = memcmp(code, endbr64, sizeof(endbr64)) ? 0 : sizeof(endbr64);
    int32_t distance;

    at += code[at] == bnd;
    if (memcmp(code + at, jump, sizeof(jump)) != 0)
        return 0;
    at += sizeof(jump);
    memcpy(&distance, code + at, sizeof(distance));
    return address + at + sizeof(distance) + distance;
}

/* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
static uint64_t slot_on_arm64(const uint8_t *code, uint64_t address)
{
    uint32_t adrp, ldr;

    memcpy(&adrp, code, sizeof(adrp));
    memcpy(&ldr, code + sizeof(adrp), sizeof(ldr));
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;

    return ((address >> 12) + (pages ^ sign) - sign) * 4096 + (ldr >> 10 & 0xfff) * 8;
}

static const struct machine {
    uint64_t (*slot_of)(const uint8_t *code, uint64_t address);
    unsigned id, alignment_bytes;
} machines[] = {
    { slot_on_x86_64, EM_X86_64, STUB_BYTES },
    { slot_on_arm64, EM_AARCH64, 4 },
};

/* Returns struct table_candidate, one for each slot, in order. */
static GArray *name_slots(struct elf_file *file)
{
    struct elf_section relocations = elf_file_section_named(file, ".rela.plt");
    struct elf_section symbols = elf_file_section_at(file, relocations.header.sh_link);
    struct elf_section strings = elf_file_section_at(file, symbols.header.sh_link);
    GArray *slots = g_array_new(false, false, sizeof(struct table_candidate));
    GElf_Rela relocation;
    GElf_Sym symbol;

    for (int i = 0; gelf_getrela(relocations.data, i, &relocation); i++)
        if (gelf_getsym(symbols.data, GELF_R_SYM(relocation.r_info), &symbol))
            table_propose(slots, relocation.r_offset, 0, elf_file_string(&strings, symbol.st_name),
                          TABLE_GLOBAL);
    table_sort(slots);
    return slots;
}

static void propose_section(const struct machine *machine, const struct elf_section *stubs,
                            const GArray *slots, GArray *candidates)
{
    for (size_t at = 0; stubs->data && at + STUB_BYTES <= stubs->data->d_size;
         at += machine->alignment_bytes) {
        uint64_t address = stubs->header.sh_addr + at;
        struct table_candidate slot = {
            .start = machine->slot_of((uint8_t *)stubs->data->d_buf + at, address),
        };
        const struct table_candidate *callee =
            slot.start ? bsearch(&slot, slots->data, slots->len, sizeof(slot), table_compare)
                       : NULL;

        if (callee)
            table_propose(candidates, address, STUB_BYTES, callee->name, TABLE_STUB);
    }
}

void plt_propose(struct elf_file *file, GArray *candidates)
{
    static const char *const sections[] = { ".plt", ".plt.sec" };
    g_autoptr(GArray) slots = name_slots(file);
    const struct machine *machine = NULL;
    GElf_Ehdr header;

    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++)
        if (gelf_getehdr(file->elf, &header) && header.e_machine == machines[i].id)
            machine = &machines[i];
    for (size_t i = 0; machine && slots->len && i < G_N_ELEMENTS(sections); i++) {
        struct elf_section stubs = elf_file_section_named(file, sections[i]);

        propose_section(machine, &stubs, slots, candidates);
    }
}
