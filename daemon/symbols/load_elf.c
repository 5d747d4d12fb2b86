/* Gathers an ELF file's functions from all of its symbol tables, and places them in the file. */
#include <string.h>

#include "model/each.h"
#include "model/search.h"
#include "symbols/debug_file.h"
#include "symbols/entries.h"
#include "symbols/loaded.h"
#include "symbols/plt.h"

/* The most that a file's entry point, and the way back from a signal handler, are taken to have. */
#define START_MAX_BYTES 96
#define TRAMPOLINE_MAX_BYTES 16

struct gathering {
    GArray *candidates, *entries;
    uint64_t entry_point;
};

/* Some assembly has no type. Arm's $x and $d only mark code and data. */
static bool may_be_function(const GElf_Sym *symbol, const char *name)
{
    int type = GELF_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (symbol->st_size || *name != '$');
}

static bool is_trampoline(const struct span *entry)
{
    return entry && entry->value && entry->size_bytes <= TRAMPOLINE_MAX_BYTES;
}

/* The dynamic linker's own has no entry in .eh_frame. */
static uint64_t size_at_entry_point(const struct gathering *found)
{
    const struct span *all = (void *)found->entries->data;
    size_t next = SEARCH_FIRST(i, found->entries->len, all[i].start >= found->entry_point);

    if (next == found->entries->len)
        return 0;
    return all[next].start == found->entry_point ? all[next].size_bytes
           : all[next].start - found->entry_point <= START_MAX_BYTES
               ? all[next].start - found->entry_point
               : 0;
}

/* A label without a size is a function only where something else says how far that goes. */
static void measure(struct gathering *found, GElf_Sym *symbol)
{
    const struct span *entry = spans_find(found->entries, symbol->st_value);

    if (symbol->st_value == found->entry_point) {
        symbol->st_size = size_at_entry_point(found);
    } else if (GELF_ST_TYPE(symbol->st_info) != STT_NOTYPE && entry &&
               (entry->start == symbol->st_value || is_trampoline(entry))) {
        symbol->st_value = entry->start;
        symbol->st_size = entry->size_bytes;
    }
}

static enum table_binding binding_of(const GElf_Sym *symbol)
{
    int binding = GELF_ST_BIND(symbol->st_info);

    return binding == STB_LOCAL ? TABLE_LOCAL : binding == STB_WEAK ? TABLE_WEAK : TABLE_GLOBAL;
}

/* Returns whether it found any. */
static bool propose_symbols(struct elf_file *file, GElf_Word type, struct gathering *found)
{
    if (!file)
        return false;
    struct elf_section symbols = elf_file_section_of_type(file, type);
    struct elf_section strings = elf_file_section_at(file, symbols.header.sh_link);
    guint before = found->candidates->len;
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(symbols.data, i, &symbol); i++) {
        const char *name = elf_file_string(&strings, symbol.st_name);

        if (!may_be_function(&symbol, name))
            continue;
        if (!symbol.st_size)
            measure(found, &symbol);
        if (symbol.st_size)
            table_propose(found->candidates, symbol.st_value, symbol.st_size, name,
                          binding_of(&symbol));
    }
    return found->candidates->len > before;
}

/* Two functions that stripping hides are known by where they are. */
static void propose_conventions(const struct gathering *found)
{
    table_propose(found->candidates, found->entry_point, size_at_entry_point(found), "_start",
                  TABLE_GUESSED);
    EACH (struct span, entry, found->entries)
        if (is_trampoline(entry))
            table_propose(found->candidates, entry->start, entry->size_bytes, "__restore_rt",
                          TABLE_GUESSED);
}

/* Shared libraries that older linkers made have the start of their code as an entry point. */
static uint64_t entry_point_of(struct elf_file *file)
{
    GElf_Ehdr header;
    GElf_Shdr text;

    if (!gelf_getehdr(file->elf, &header) ||
        (header.e_type == ET_DYN && !elf_file_index_of(file, ".interp", &text) &&
         elf_file_index_of(file, ".text", &text) && text.sh_addr == header.e_entry))
        return 0;
    return header.e_entry;
}

/* Frees the entries, and gives those that no symbol makes needless. */
static GArray *keep_nameless(GArray *entries, GArray *candidates)
{
    const struct table_candidate *all = (void *)candidates->data;
    GArray *nameless = spans_new();
    guint next = 0;

    table_sort(candidates);
    EACH (struct span, entry, entries) {
        while (next < candidates->len && all[next].start < entry->start)
            next++;
        if (next == candidates->len || all[next].start != entry->start ||
            all[next].size_bytes < entry->size_bytes || !all[next].name_bytes)
            spans_add(nameless, entry->start, entry->start + entry->size_bytes, 0);
    }
    g_array_unref(entries);
    spans_index(nameless);
    return nameless;
}

/* Turns addresses into file offsets. What lies outside the code is left with no size. */
static void place_in_file(const struct elf_code *code, GArray *candidates)
{
    for (guint i = 0; i < candidates->len; i++) {
        struct table_candidate *candidate = &g_array_index(candidates, struct table_candidate, i);
        uint32_t size_bytes = 0;

        for (size_t j = 0; j < code->count && !size_bytes; j++) {
            const struct elf_segment *segment = &code->segments[j];
            uint64_t into_bytes = candidate->start - segment->address;

            if (into_bytes >= segment->size_bytes)
                continue;
            candidate->start = segment->offset_bytes + into_bytes;
            size_bytes = MIN(candidate->size_bytes, segment->size_bytes - into_bytes);
        }
        candidate->size_bytes = size_bytes;
    }
}

struct image *image_load(struct elf_file *file, struct elf_file *separate)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct table_candidate));
    struct gathering found = { candidates, entries_read(file), entry_point_of(file) };
    g_autofree char *build_id = elf_file_build_id(file);
    g_autoptr(ElfFile) embedded = NULL;
    struct elf_code code;

    if (!propose_symbols(file, SHT_SYMTAB, &found) &&
        !propose_symbols(separate, SHT_SYMTAB, &found)) {
        embedded = debug_file_open_embedded(file);
        propose_symbols(embedded, SHT_SYMTAB, &found);
    }
    /* MiniDebugInfo and partly stripped tables leave the exported functions out. */
    propose_symbols(file, SHT_DYNSYM, &found);
    plt_propose(file, candidates);
    propose_conventions(&found);
    found.entries = keep_nameless(found.entries, candidates);
    elf_file_find_code(file, &code);
    place_in_file(&code, candidates);
    return image_new(candidates, build_id, &code, found.entries);
}

struct image *image_load_vdso(GError **error)
{
    g_autoptr(ElfFile) file = elf_file_open_vdso(error);

    return file ? image_load(file, NULL) : NULL;
}
