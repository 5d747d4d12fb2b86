/* The objects that the process has loaded, and what each defines and imports. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct object {
    const char *path; /* "" for the program */
    void *handle;     /* NULL for the program */
    uintptr_t bias, start, end;
    uintptr_t relro_start, relro_end;
    const char *soname; /* or "" */
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const char *strings;
    const ElfW(Sym) * symbols;
    /* Those that name a symbol: of data, and of the PLT. */
    struct relocations {
        const ElfW(Rela) * first, *end;
    } data, calls;
};

/* In the order of loading. */
struct objects {
    struct object *items;
    size_t count;
};

/* Allocates nothing, and points into the object. */
struct object object_describe(const struct dl_phdr_info *info);

/* Keeps every object loaded until objects_release(). */
struct objects objects_hold(void);
void objects_release(struct objects *objects);

/* NULL if none holds it. */
const struct object *objects_at(const struct objects *objects, const void *address);

/* Looks in the object and in what it depends on. */
void *object_find(const struct object *object, const char *name);
bool object_defines(const struct object *object, const char *name);
bool object_imports(const struct object *object, const char *name_prefix);
/* Whether the test holds for the text of one of the ELF notes that --wrap links carry. */
bool object_has_note(const struct object *object, bool (*test)(const char *text, const void *data),
                     const void *data);
const char *object_file_name(const struct object *object);
/* Keeps it loaded for good. */
void object_pin(const struct object *object);

static inline bool object_holds(const struct object *object, uintptr_t address)
{
    return address >= object->start && address < object->end;
}
