#include "symbols/debug_sections.h"

#include <libdeflate.h>
#include <zstd.h>

/* ELFCOMPRESS_ZSTD, which older headers lack. */
#define COMPRESSED_BY_ZSTD 2
#define NAME_BYTES 24

static const char names[DEBUG_SECTIONS][NAME_BYTES] = {
    [DEBUG_INFO] = ".debug_info",
    [DEBUG_ABBREV] = ".debug_abbrev",
    [DEBUG_ARANGES] = ".debug_aranges",
    [DEBUG_LINE] = ".debug_line",
    [DEBUG_LINE_STR] = ".debug_line_str",
    [DEBUG_STR] = ".debug_str",
    [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
    [DEBUG_ADDR] = ".debug_addr",
    [DEBUG_RANGES] = ".debug_ranges",
    [DEBUG_RNGLISTS] = ".debug_rnglists",
};

/* How the copy starts. Its sections' contents follow. */
struct front {
    Elf64_Ehdr header;
    Elf64_Shdr none, of_names, sections[DEBUG_SECTIONS];
    char names[sizeof names];
};

struct source {
    uint64_t offset_bytes, stored_bytes, size_bytes;
    uint32_t compression;
};

bool debug_sections_are_in(struct elf_file *file)
{
    GElf_Shdr header;

    return file && gelf_getclass(file->elf) == ELFCLASS64 &&
           elf_file_index_of(file, names[DEBUG_INFO], &header) && header.sh_type != SHT_NOBITS;
}

/* A section that is missing is empty. */
static bool find_source(struct elf_file *file, const char *name, struct source *source)
{
    GElf_Shdr header;
    Elf64_Chdr packing;

    *source = (struct source){ 0 };
    if (!elf_file_index_of(file, name, &header) || header.sh_type == SHT_NOBITS)
        return true;
    *source = (struct source){ header.sh_offset, header.sh_size, header.sh_size };
    if (header.sh_flags & SHF_COMPRESSED) {
        if (!elf_file_read(file, &packing, sizeof packing, header.sh_offset))
            return false;
        *source =
            (struct source){ header.sh_offset + sizeof packing, header.sh_size - sizeof packing,
                             packing.ch_size, packing.ch_type };
    }
    return MAX(source->stored_bytes, source->size_bytes) <= ELF_FILE_BUDGET_BYTES;
}

/* libdeflate takes a third of the time of zlib, which libelf would use. */
static bool inflate(const struct source *source, const void *stored, void *plain)
{
    if (source->compression == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(plain, source->size_bytes, stored, source->stored_bytes) ==
               source->size_bytes;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater && source->compression == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(inflater, stored, source->stored_bytes, plain,
                                               source->size_bytes, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(inflater);
    return is_whole;
}

static bool read_source(struct elf_file *file, const struct source *source, void *plain,
                        struct share *share)
{
    if (!source->compression)
        return elf_file_read(file, plain, source->size_bytes, source->offset_bytes);
    if (!share_take_spare(share, source->stored_bytes))
        return false;
    g_autofree void *stored = g_try_malloc(source->stored_bytes);
    bool is_read = stored &&
                   elf_file_read(file, stored, source->stored_bytes, source->offset_bytes) &&
                   inflate(source, stored, plain);

    share_give_back(share, source->stored_bytes);
    return is_read;
}

static void describe(struct front *front)
{
    front->header = (Elf64_Ehdr){
        .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct front, none),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2 + DEBUG_SECTIONS,
        .e_shstrndx = 1,
    };
    front->none = (Elf64_Shdr){ .sh_name = NAME_BYTES - 1 };
    front->of_names = (Elf64_Shdr){ .sh_name = NAME_BYTES - 1,
                                    .sh_type = SHT_STRTAB,
                                    .sh_offset = offsetof(struct front, names),
                                    .sh_size = sizeof names };
    memcpy(front->names, names, sizeof names);
}

static struct elf_file *copy_sources(struct elf_file *file, const struct source *sources,
                                     size_t size_bytes, struct share *share, struct input *bytes)
{
    g_autofree struct front *front = g_try_malloc0(size_bytes);
    size_t at = sizeof *front;

    if (!front)
        return NULL;
    describe(front);
    for (int i = 0; i < DEBUG_SECTIONS; at += sources[i++].size_bytes + 1) {
        uint8_t *plain = (uint8_t *)front + at;

        front->sections[i] = (Elf64_Shdr){ .sh_name = i * NAME_BYTES,
                                           .sh_type = SHT_PROGBITS,
                                           .sh_offset = at,
                                           .sh_size = sources[i].size_bytes };
        bytes[i] = (struct input){ plain, sources[i].size_bytes };
        if (!read_source(file, &sources[i], plain, share))
            return NULL;
    }
    return elf_file_open_memory(g_steal_pointer(&front), size_bytes, NULL);
}

bool debug_sections_load(struct debug_sections *sections, struct elf_file *file,
                         struct share *share)
{
    struct source sources[DEBUG_SECTIONS];
    /* libdw may read a number's bytes past the end of a damaged section. */
    size_t size_bytes = sizeof(struct front) + 64;

    for (int i = 0; i < DEBUG_SECTIONS; i++) {
        if (!find_source(file, names[i], &sources[i]))
            return false;
        size_bytes += sources[i].size_bytes + 1;
    }
    if (!share_take_spare(share, size_bytes))
        return false;
    sections->copy = copy_sources(file, sources, size_bytes, share, sections->bytes);
    if (!sections->copy) {
        share_give_back(share, size_bytes);
        return false;
    }
    sections->dwarf = dwarf_begin_elf(sections->copy->elf, DWARF_C_READ, NULL);
    return sections->dwarf;
}

void debug_sections_clear(struct debug_sections *sections)
{
    dwarf_end(sections->dwarf);
    g_clear_pointer(&sections->copy, elf_file_close);
    sections->dwarf = NULL;
}
