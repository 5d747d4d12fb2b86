/* Reads the dynamic sections of loaded files. Unlike dlsym(), this never allocates, leaves
 * dlerror() alone, and does not wait for a dlopen() whose constructors are still running. */
#pragma once

#include <link.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

struct module {
    const char *path;
    uintptr_t base, start, end;
    const Elf64_Dyn *dynamic; /* or NULL */
};

/* Finds the first that fits, in the order of loading. */
bool module_find(bool (*fits)(const struct module *module, const void *wanted), const void *wanted,
                 struct module *found);
bool module_at(const void *address, struct module *found);

static inline bool module_holds(const struct module *module, const void *address)
{
    return (uintptr_t)address - module->start < module->end - module->start;
}

/* A function that the module itself defines, in that version or for NULL in its default one. */
void *module_function(const struct module *module, const char *name, const char *version);
/* Whether the one names the other as a library that it needs. */
bool module_needs(const struct module *module, const struct module *library);
/* The first address that fits, of those that the loader has bound the module's imports to. */
const void *module_find_import(const struct module *module,
                               bool (*fits)(const char *name, const void *address));
/* Changes whenever a file is loaded or unloaded. */
uint64_t module_generation(void);

#pragma GCC visibility pop
