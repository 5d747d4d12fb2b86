#include "symbols/entries.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "symbols/input.h"

/* How compilers for x86-64 and arm64 write addresses in all but the large code model. */
#define RELATIVE_32 (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

enum kind {
    KIND_UNREADABLE,
    KIND_FUNCTION,
    KIND_SIGNAL,
};

/* R's byte is the last of the data, since compilers write the letters in the order zPLRSB. */
static enum kind kind_of(const Dwarf_CIE *common)
{
    const char *rest = *common->augmentation == 'z' ? strchr(common->augmentation, 'R') : NULL;

    if (!rest || strpbrk(rest, "PL") || !common->augmentation_data_size ||
        common->augmentation_data[common->augmentation_data_size - 1] != RELATIVE_32)
        return KIND_UNREADABLE;
    return strchr(rest, 'S') ? KIND_SIGNAL : KIND_FUNCTION;
}

GArray *entries_read(struct elf_file *file)
{
    struct elf_section frames = elf_file_section_named(file, ".eh_frame");
    const unsigned char *identity = (unsigned char *)elf_getident(file->elf, NULL);
    g_autoptr(GHashTable) kinds = g_hash_table_new(NULL, NULL);
    GArray *entries = spans_new();
    Dwarf_CFI_Entry entry;

    for (Dwarf_Off at = 0, next = 0;
         frames.data && g_hash_table_size(kinds) < SPANS_MAX &&
         !dwarf_next_cfi(identity, frames.data, true, at, &next, &entry) && next > at;
         at = next) {
        if (dwarf_cfi_cie_p(&entry)) {
            g_hash_table_insert(kinds, GSIZE_TO_POINTER(at), GINT_TO_POINTER(kind_of(&entry.cie)));
            continue;
        }
        enum kind kind =
            GPOINTER_TO_INT(g_hash_table_lookup(kinds, GSIZE_TO_POINTER(entry.fde.CIE_pointer)));
        struct input fields = { entry.fde.start, MAX(entry.fde.end - entry.fde.start, 0) };
        uint64_t start = frames.header.sh_addr + (fields.at - (uint8_t *)frames.data->d_buf);

        start += (int32_t)input_fixed(&fields, 4);
        if (kind != KIND_UNREADABLE)
            spans_add(entries, start, start + input_fixed(&fields, 4), kind == KIND_SIGNAL);
    }
    spans_index(entries);
    return entries;
}
