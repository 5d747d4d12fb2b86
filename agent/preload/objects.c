/* The objects that the process has loaded, and what each defines and imports. */
#include "objects.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The loader adds the bias to these addresses only where it can write the dynamic section. */
static const void *address_in(const struct object *object, uintptr_t value)
{
    return (const void *)(value && value < object->bias ? value + object->bias : value);
}

static struct relocations relocations_at(const void *first, size_t size_bytes, size_t skipped)
{
    const ElfW(Rela) *all = first;

    return all ? (struct relocations){ all + skipped, all + size_bytes / sizeof *all }
               : (struct relocations){ NULL };
}

static void read_dynamic(struct object *object, const ElfW(Dyn) * entry)
{
    uintptr_t values[DT_NUM] = { 0 }, relative_count = 0;

    for (; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
        else if (entry->d_tag == DT_RELACOUNT)
            relative_count = entry->d_un.d_val;
    }
    object->strings = address_in(object, values[DT_STRTAB]);
    object->symbols = address_in(object, values[DT_SYMTAB]);
    object->data =
        relocations_at(address_in(object, values[DT_RELA]), values[DT_RELASZ], relative_count);
    object->calls = relocations_at(address_in(object, values[DT_JMPREL]), values[DT_PLTRELSZ], 0);
    if (values[DT_SONAME])
        object->soname = object->strings + values[DT_SONAME];
}

struct object object_describe(const struct dl_phdr_info *info)
{
    struct object object = {
        .path = info->dlpi_name,
        .bias = info->dlpi_addr,
        .start = UINTPTR_MAX,
        .soname = "",
        .segments = info->dlpi_phdr,
        .segment_count = info->dlpi_phnum,
    };

    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = object.bias + segment->p_vaddr, end = start + segment->p_memsz;

        if (segment->p_type == PT_LOAD) {
            object.start = start < object.start ? start : object.start;
            object.end = end > object.end ? end : object.end;
        } else if (segment->p_type == PT_GNU_RELRO) {
            object.relro_start = start;
            object.relro_end = end;
        } else if (segment->p_type == PT_DYNAMIC) {
            read_dynamic(&object, (const ElfW(Dyn) *)start);
        }
    }
    return object;
}

static int add_object(struct dl_phdr_info *info, size_t size_bytes, void *list)
{
    struct objects *objects = list;
    struct object *items = reallocarray(objects->items, objects->count + 1, sizeof *items);

    if (!items)
        return 1;
    objects->items = items;
    items[objects->count] = object_describe(info);
    items[objects->count].path = strdup(info->dlpi_name);
    objects->count += items[objects->count].path != NULL;
    return 0;
}

/* dlopen() inside dl_iterate_phdr() would take the loader's two locks in the wrong order. */
struct objects objects_hold(void)
{
    struct objects objects = { NULL };
    size_t kept = 0;

    dl_iterate_phdr(add_object, &objects);
    for (size_t i = 0; i < objects.count; i++) {
        struct object object = objects.items[i];

        object.handle = i > 0 ? dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (object.handle || i == 0)
            objects.items[kept++] = object;
        else
            free((char *)object.path);
    }
    objects.count = kept;
    return objects;
}

void objects_release(struct objects *objects)
{
    for (size_t i = 0; i < objects->count; i++) {
        if (objects->items[i].handle)
            dlclose(objects->items[i].handle);
        free((char *)objects->items[i].path);
    }
    free(objects->items);
}

const struct object *objects_at(const struct objects *objects, const void *address)
{
    for (size_t i = 0; i < objects->count; i++) {
        if (object_holds(&objects->items[i], (uintptr_t)address))
            return &objects->items[i];
    }
    return NULL;
}

void *object_find(const struct object *object, const char *name)
{
    return object && object->handle ? dlsym(object->handle, name) : NULL;
}

bool object_defines(const struct object *object, const char *name)
{
    return object_holds(object, (uintptr_t)object_find(object, name));
}

static bool imports_in(const struct object *object, struct relocations list, const char *prefix)
{
    for (const ElfW(Rela) *entry = list.first; entry < list.end; entry++) {
        const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(entry->r_info)];

        if (symbol->st_shndx == SHN_UNDEF &&
            strncasecmp(object->strings + symbol->st_name, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

bool object_imports(const struct object *object, const char *name_prefix)
{
    return imports_in(object, object->calls, name_prefix) ||
           imports_in(object, object->data, name_prefix);
}

bool object_has_note(const struct object *object, bool (*test)(const char *text, const void *data),
                     const void *data)
{
    static const char owner[8] = "phasor";

    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        const char *at = (const char *)(object->bias + segment->p_vaddr),
                   *end = at + segment->p_memsz;

        while (segment->p_type == PT_NOTE && segment->p_align == 4 &&
               at + sizeof(ElfW(Nhdr)) + sizeof owner < end) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)at;

            at += sizeof *note;
            if (memcmp(at, owner, sizeof owner) == 0 && test(at + sizeof owner, data))
                return true;
            at += (note->n_namesz + 3UL) / 4 * 4 + (note->n_descsz + 3UL) / 4 * 4;
        }
    }
    return false;
}

const char *object_file_name(const struct object *object)
{
    return basename(object->path);
}

void object_pin(const struct object *object)
{
    if (object && object->handle)
        dlopen(object->path, RTLD_LAZY | RTLD_NOLOAD);
}
