/* What a command's file says about preloading into it. */
#include "cmd/executable.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCKING "^pthread_(mutex|rwlock|cond|barrier)_|^_ZNSt18condition_variable"
/* Launchers and interpreters start programs, themselves or through their libraries. */
#define LAUNCHING "^(exec[lv]p?e?|posix_spawnp?)$|^(orte|prte|slurm)_|^_?Py_"

static bool imports(Elf *elf, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    GElf_Shdr header;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
            if (symbol.st_shndx == SHN_UNDEF &&
                g_regex_match(regex, elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", 0,
                              NULL))
                return true;
        }
    }
    return false;
}

static bool has_interpreter(Elf *elf)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static const char *find_obstacle(Elf *elf, const struct stat *file)
{
    if ((file->st_mode & S_ISUID && file->st_uid != getuid()) ||
        (file->st_mode & S_ISGID && file->st_gid != getgid()))
        return "is setuid or setgid";
    if (gelf_getclass(elf) != ELFCLASS64)
        return "is a 32-bit program";
    if (!has_interpreter(elf))
        return "is linked statically; link it with `pkg-config --libs phasor-NAME-static`";
    return NULL;
}

struct executable executable_examine(const char *command)
{
    g_autofree char *path = g_find_program_in_path(command);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct executable found = { NULL };
    struct stat file;

    if (fd < 0)
        return found;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

    if (elf_kind(elf) == ELF_K_ELF && fstat(fd, &file) == 0)
        found = (struct executable){ find_obstacle(elf, &file),
                                     imports(elf, LOCKING) && !imports(elf, LAUNCHING) };
    elf_end(elf);
    close(fd);
    return found;
}
