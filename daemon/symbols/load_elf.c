/* Gathers an ELF file's functions from all of its symbol tables, and places them in the file. */
#include <string.h>

#include "symbols/debug_file.h"
#include "symbols/loaded.h"
#include "symbols/plt.h"

#define DEBUG_DIR "/usr/lib/debug"

/* Some assembly has a size and no type. Without a size nothing says where a function ends. */
static bool may_be_function(const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) && symbol->st_size &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS;
}

static enum table_binding binding_of(const GElf_Sym *symbol)
{
    int binding = GELF_ST_BIND(symbol->st_info);

    return binding == STB_LOCAL ? TABLE_LOCAL : binding == STB_WEAK ? TABLE_WEAK : TABLE_GLOBAL;
}

/* Returns whether it found any. */
static bool propose_symbols(struct elf_file *file, GElf_Word type, GArray *candidates)
{
    if (!file)
        return false;
    struct elf_section symbols = elf_file_section_of_type(file, type);
    struct elf_section strings = elf_file_section_at(file, symbols.header.sh_link);
    guint before = candidates->len;
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(symbols.data, i, &symbol); i++)
        if (may_be_function(&symbol))
            table_propose(candidates, symbol.st_value, symbol.st_size,
                          elf_file_string(&strings, symbol.st_name), binding_of(&symbol));
    return candidates->len > before;
}

/* Turns addresses into file offsets. What lies outside the code is left with no size. */
static void place_in_file(struct elf_file *file, GArray *candidates)
{
    struct elf_code code;

    elf_file_find_code(file, &code);
    for (guint i = 0; i < candidates->len; i++) {
        struct table_candidate *candidate = &g_array_index(candidates, struct table_candidate, i);
        uint32_t size_bytes = 0;

        for (size_t j = 0; j < code.count && !size_bytes; j++) {
            const struct elf_segment *segment = &code.segments[j];
            uint64_t into_bytes = candidate->start - segment->address;

            if (into_bytes >= segment->size_bytes)
                continue;
            candidate->start = segment->offset_bytes + into_bytes;
            size_bytes = MIN(candidate->size_bytes, segment->size_bytes - into_bytes);
        }
        candidate->size_bytes = size_bytes;
    }
}

static struct image *load(struct elf_file *file, const char *debug_dir)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct table_candidate));
    g_autofree char *build_id = elf_file_build_id(file);
    g_autoptr(ElfFile) separate = NULL;
    g_autoptr(ElfFile) embedded = NULL;

    if (!propose_symbols(file, SHT_SYMTAB, candidates)) {
        separate = debug_file_open_separate(debug_dir, build_id);
        if (!propose_symbols(separate, SHT_SYMTAB, candidates))
            embedded = debug_file_open_embedded(file);
        propose_symbols(embedded, SHT_SYMTAB, candidates);
    }
    /* MiniDebugInfo and partly stripped tables leave the exported functions out. */
    propose_symbols(file, SHT_DYNSYM, candidates);
    plt_propose(file, candidates);
    place_in_file(file, candidates);
    return image_new(candidates, build_id);
}

struct image *image_load_elf_from(int fd, const char *debug_dir, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_open(fd, error);

    return file ? load(file, debug_dir) : NULL;
}

struct image *image_load_elf(int fd, GError **error)
{
    return image_load_elf_from(fd, DEBUG_DIR, error);
}

struct image *image_load_vdso(GError **error)
{
    g_autoptr(ElfFile) file = elf_file_open_vdso(error);

    return file ? load(file, DEBUG_DIR) : NULL;
}
