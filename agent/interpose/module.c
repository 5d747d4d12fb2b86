/* Reads the dynamic sections of loaded files. */
#include "module.h"

#include <string.h>

#define VERSION_HIDDEN 0x8000

struct search {
    bool (*fits)(const struct module *module, const void *wanted);
    const void *wanted;
    struct module *found;
};

static int visit(struct dl_phdr_info *info, size_t size_bytes, void *data)
{
    const struct search *search = data;
    struct module module = { info->dlpi_name, info->dlpi_addr };

    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = module.base + part->p_vaddr;

        if (part->p_type == PT_DYNAMIC)
            module.dynamic = (const Elf64_Dyn *)start;
        if (part->p_type == PT_LOAD) {
            module.start = module.end ? module.start : start;
            module.end = start + part->p_memsz;
        }
    }
    if (!search->fits(&module, search->wanted))
        return 0;
    *search->found = module;
    return 1;
}

bool module_find(bool (*fits)(const struct module *module, const void *wanted), const void *wanted,
                 struct module *found)
{
    return dl_iterate_phdr(visit, &(struct search){ fits, wanted, found });
}

bool module_at(const void *address, struct module *found)
{
    return module_find(module_holds, address, found);
}

static uintptr_t value_of(const struct module *module, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* The loader has relocated some of these entries, and not others. */
static const void *table_of(const struct module *module, Elf64_Sxword tag)
{
    uintptr_t value = value_of(module, tag);

    return (const void *)(!value || value >= module->start ? value : module->base + value);
}

static bool has_version(const struct module *module, uint32_t symbol, const char *version)
{
    const Elf64_Half *versions = table_of(module, DT_VERSYM);
    const Elf64_Verdef *known = table_of(module, DT_VERDEF);

    if (!versions || versions[symbol] == VER_NDX_GLOBAL)
        return true;
    if (!version || !known)
        return !(versions[symbol] & VERSION_HIDDEN);
    while (known->vd_ndx != (versions[symbol] & ~VERSION_HIDDEN) && known->vd_next)
        known = (const void *)((const char *)known + known->vd_next);
    const Elf64_Verdaux *name = (const void *)((const char *)known + known->vd_aux);

    return strcmp((const char *)table_of(module, DT_STRTAB) + name->vda_name, version) == 0;
}

/* The symbols among which the name must be. Without GNU's hash table that is all of them. */
static void find_candidates(const struct module *module, const char *name, uint32_t *first,
                            uint32_t *end)
{
    const struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
        uint64_t filter[];
    } *table = table_of(module, DT_GNU_HASH);
    const uint32_t *old_table = table_of(module, DT_HASH);
    uint32_t hash = 5381;

    *first = *end = 0;
    if (!table || !table->buckets) {
        *end = old_table ? old_table[1] : 0;
        return;
    }
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);

    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    *first = *end = buckets[hash % table->buckets];
    while (*first && !(buckets[table->buckets + (*end)++ - table->first_symbol] & 1))
        continue;
}

void *module_function(const struct module *module, const char *name, const char *version)
{
    const Elf64_Sym *symbols = table_of(module, DT_SYMTAB);
    const char *names = table_of(module, DT_STRTAB);
    uint32_t index, end;

    for (find_candidates(module, name, &index, &end); index < end; index++) {
        const Elf64_Sym *symbol = &symbols[index];

        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            strcmp(names + symbol->st_name, name) == 0 && has_version(module, index, version))
            return (void *)(module->base + symbol->st_value);
    }
    return NULL;
}

bool module_needs(const struct module *module, const struct module *library)
{
    uintptr_t soname = value_of(library, DT_SONAME);
    const char *names = table_of(module, DT_STRTAB);

    for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED)
            continue;
        const char *needed = names + entry->d_un.d_val;

        if (strcmp(basename(needed), basename(library->path)) == 0 ||
            (soname && strcmp(needed, (const char *)table_of(library, DT_STRTAB) + soname) == 0))
            return true;
    }
    return false;
}

const void *module_find_import(const struct module *module,
                               bool (*fits)(const char *name, const void *address))
{
    static const Elf64_Sxword tags[][2] = { { DT_JMPREL, DT_PLTRELSZ }, { DT_RELA, DT_RELASZ } };
    const Elf64_Sym *symbols = table_of(module, DT_SYMTAB);
    const char *names = table_of(module, DT_STRTAB);

    for (size_t kind = 0; kind < 2; kind++) {
        const Elf64_Rela *places = table_of(module, tags[kind][0]);
        size_t count = places ? value_of(module, tags[kind][1]) / sizeof *places : 0;

        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(places[i].r_info)];
            const void *address;

            if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
                continue;
            memcpy(&address, (const void *)(module->base + places[i].r_offset), sizeof address);
            /* Until its first call, a lazy import points back into the module. */
            if (!module_holds(module, address) && fits(names + symbol->st_name, address))
                return address;
        }
    }
    return NULL;
}

static int read_generation(struct dl_phdr_info *info, size_t size_bytes, void *generation)
{
    *(uint64_t *)generation = info->dlpi_adds + info->dlpi_subs;
    return 1;
}

uint64_t module_generation(void)
{
    uint64_t generation = 0;

    dl_iterate_phdr(read_generation, &generation);
    return generation;
}
