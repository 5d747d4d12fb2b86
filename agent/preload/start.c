/* What the preloaded library does in every process as it starts, which must cost next to nothing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"
#include "variables.h"

extern const char preload_stubs_start[], preload_stubs_end[];
/* Kokkos::initialize() as every version has it, and as those from 3.7 on do. */
extern const char any_kokkos[] __asm__("_ZN6Kokkos10initializeERiPPc") __attribute__((weak));
extern const char new_kokkos[] __asm__("_ZN6Kokkos10initializeERKNS_22InitializationSettingsE")
    __attribute__((weak));

static void clear(const struct object *object, const char **place)
{
    uintptr_t page_bytes = getpagesize(), page = (uintptr_t)place & -page_bytes;
    bool is_protected =
        (uintptr_t)place >= object->relro_start && page + page_bytes <= object->relro_end;

    if (is_protected && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    *place = NULL;
    if (is_protected)
        mprotect((void *)page, page_bytes, PROT_READ);
}

/* A weak reference to a function that only a stub defines is how a program asks whether it has MPI,
 * so it gets back the null that it would have had. */
static int clear_weak_references(struct dl_phdr_info *info, size_t size_bytes, void *unused)
{
    struct object object = object_describe(info);

    for (const ElfW(Rela) *entry = object.data.first; entry < object.data.end; entry++) {
        const ElfW(Sym) *symbol = &object.symbols[ELF64_R_SYM(entry->r_info)];
        const char **place = (const char **)(object.bias + entry->r_offset);

        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF ||
            *place < preload_stubs_start || *place >= preload_stubs_end)
            continue;
        if (!dlsym(RTLD_NEXT, object.strings + symbol->st_name)) {
            dlerror();
            clear(&object, place);
        }
    }
    return 0;
}

/* Kokkos before 3.7 reads only the old variable, and later ones warn about it. All of them abort if
 * two settings name different tools. */
static void settle_kokkos_variables(char **argv)
{
    const char *tool = getenv(KOKKOS_VARIABLE), *old_tool = getenv(OLD_KOKKOS_VARIABLE);

    if (!tool || strcmp(basename(tool), KOKKOS_LIBRARY) != 0)
        return;
    if (old_tool && strcmp(old_tool, tool) != 0)
        unsetenv(KOKKOS_VARIABLE);
    if (old_tool || !any_kokkos || new_kokkos)
        return;
    for (; *argv; argv++) {
        if (strstr(*argv, "-kokkos-tools-lib"))
            return;
    }
    setenv(OLD_KOKKOS_VARIABLE, tool, false);
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    int saved_errno = errno;

    dl_iterate_phdr(clear_weak_references, NULL);
    settle_kokkos_variables(argv);
    errno = saved_errno;
}
