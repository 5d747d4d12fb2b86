#include "symbols/cfi_check.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

struct bytes {
    const uint8_t *at, *end;
};

/* What is known of each offset in the section: 0, or that an entry starts there. */
enum mark {
    MARK_FDE = 0x10,
    MARK_CIE = 0x20,   /* with the size of its FDEs' addresses in the low bits */
    MARK_SIZED = 0x40, /* its FDEs have augmentation data */
};

static void skip(struct bytes *bytes, uint64_t count)
{
    bytes->at += MIN(count, (uint64_t)(bytes->end - bytes->at));
}

static uint8_t take_byte(struct bytes *bytes)
{
    return bytes->at < bytes->end ? *bytes->at++ : 0;
}

/* Takes ten bytes at most, as libdw does. */
static uint64_t take_leb128(struct bytes *bytes)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = take_byte(bytes);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    return UINT64_MAX;
}

/* 0 for the encodings that no compiler uses here. */
static unsigned address_bytes(uint8_t encoding)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8
    };

    return (encoding & 0x70) == DW_EH_PE_aligned ? 0 : sizes[encoding & 7];
}

static bool check_program(struct bytes program, unsigned address_size_bytes)
{
    /* r is a register, n a number, b a block, a an address, and a digit that many bytes. */
    static const char operands[0x40][3] = {
        [DW_CFA_set_loc] = "a",
        [DW_CFA_advance_loc1] = "1",
        [DW_CFA_advance_loc2] = "2",
        [DW_CFA_advance_loc4] = "4",
        [DW_CFA_offset_extended] = "rn",
        [DW_CFA_restore_extended] = "r",
        [DW_CFA_undefined] = "r",
        [DW_CFA_same_value] = "r",
        [DW_CFA_register] = "rr",
        [DW_CFA_def_cfa] = "rn",
        [DW_CFA_def_cfa_register] = "r",
        [DW_CFA_def_cfa_offset] = "n",
        [DW_CFA_def_cfa_expression] = "b",
        [DW_CFA_expression] = "rb",
        [DW_CFA_offset_extended_sf] = "rn",
        [DW_CFA_def_cfa_sf] = "rn",
        [DW_CFA_def_cfa_offset_sf] = "n",
        [DW_CFA_val_offset] = "rn",
        [DW_CFA_val_offset_sf] = "rn",
        [DW_CFA_val_expression] = "rb",
        [DW_CFA_MIPS_advance_loc8] = "8",
        [DW_CFA_GNU_args_size] = "n",
        [DW_CFA_GNU_negative_offset_extended] = "rn",
    };
    int remembered = 0;

    while (program.at < program.end) {
        uint8_t code = *program.at++;

        if (code >= DW_CFA_advance_loc) {
            if ((code & 0xc0) == DW_CFA_offset)
                take_leb128(&program);
            continue;
        }
        remembered += (code == DW_CFA_remember_state) - (code == DW_CFA_restore_state);
        for (const char *operand = operands[code]; *operand; operand++) {
            uint64_t number = *operand == 'a'             ? address_size_bytes
                              : g_ascii_isdigit(*operand) ? (uint64_t)(*operand - '0')
                                                          : take_leb128(&program);

            if (*operand == 'r' && number >= CFI_REGISTERS_MAX)
                return false;
            if (*operand != 'r' && *operand != 'n')
                skip(&program, number);
        }
        if (remembered > CFI_REMEMBERED_MAX)
            return false;
    }
    return true;
}

/* Returns its mark, or 0. */
static uint8_t check_cie(const Dwarf_CIE *cie)
{
    struct bytes data = { cie->augmentation_data,
                          cie->augmentation_data + cie->augmentation_data_size };
    const char *letter = cie->augmentation;
    unsigned size_bytes = address_bytes(DW_EH_PE_absptr);

    if ((*letter && *letter++ != 'z') || cie->return_address_register >= CFI_REGISTERS_MAX)
        return 0;
    for (; *letter && strchr("LPRS", *letter) && size_bytes; letter++) {
        unsigned named_bytes = *letter == 'S' ? 0 : address_bytes(take_byte(&data));

        if (*letter == 'P')
            skip(&data, named_bytes);
        if (*letter == 'R' || (*letter == 'P' && !named_bytes))
            size_bytes = named_bytes;
    }
    /* Arm's letters come last, and have no data. */
    if (!size_bytes || letter[strspn(letter, "BG")] ||
        !check_program((struct bytes){ cie->initial_instructions, cie->initial_instructions_end },
                       size_bytes))
        return 0;
    return MARK_CIE | (*cie->augmentation ? MARK_SIZED : 0) | size_bytes;
}

static uint8_t check_fde(const Dwarf_FDE *fde, uint8_t cie_mark)
{
    struct bytes program = { fde->start, fde->end };
    unsigned size_bytes = cie_mark & 0xf;

    skip(&program, 2 * (uint64_t)size_bytes);
    if (cie_mark & MARK_SIZED)
        skip(&program, take_leb128(&program));
    return cie_mark & MARK_CIE && check_program(program, size_bytes) ? MARK_FDE : 0;
}

/* It must lead to nothing but entries that have been checked. */
static bool check_index(const struct elf_section *index, const struct elf_section *entries,
                        const uint8_t *marks)
{
    static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                     DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    const uint8_t *bytes = index->data->d_buf;
    struct {
        int32_t start, entry;
    } row;

    if (index->data->d_size < 12 || bytes[2] == DW_EH_PE_omit)
        return true;
    if (memcmp(bytes, usual, sizeof usual) != 0)
        return false;
    uint32_t count;

    memcpy(&count, bytes + 8, sizeof count);
    if (count > (index->data->d_size - 12) / sizeof row)
        return false;
    for (size_t i = 0; i < count; i++) {
        memcpy(&row, bytes + 12 + i * sizeof row, sizeof row);
        uint64_t offset_bytes = index->header.sh_addr + row.entry - entries->header.sh_addr;

        if (offset_bytes >= entries->data->d_size || marks[offset_bytes] != MARK_FDE)
            return false;
    }
    return true;
}

bool cfi_check(struct elf_file *file, const struct elf_section *entries,
               const struct elf_section *index)
{
    const uint8_t *identity = (const uint8_t *)elf_getident(file->elf, NULL);
    size_t size_bytes = entries->data->d_size;
    g_autofree uint8_t *marks = g_malloc0(size_bytes);
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;
    int status;

    for (Dwarf_Off at = 0;
         (status = dwarf_next_cfi(identity, entries->data, true, at, &next, &entry)) == 0;
         at = next) {
        if (next <= at || next - at > CFI_ENTRY_MAX_BYTES)
            return false;
        marks[at] = dwarf_cfi_cie_p(&entry) ? check_cie(&entry.cie)
                    : entry.fde.CIE_pointer < at
                        ? check_fde(&entry.fde, marks[entry.fde.CIE_pointer])
                        : 0;
        if (!marks[at])
            return false;
    }
    return status > 0 && (!index->data || check_index(index, entries, marks));
}
