/* Checks each size before libelf allocates by it. libelf reads with pread(), so that a file that
 * shrinks gives an error where a mapping would give SIGBUS. */
#include "symbols/elf_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/error.h"
#include "opener/descriptor.h"

#define NOTES_MAX_BYTES 4096

union file_header {
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;
};

static gssize all_shared_bytes;

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* A count that does not fit the header is kept elsewhere, and may be billions in a sparse file.
 * libelf would allocate for each at once, and no linked program has so many. */
static bool check_header(const union file_header *header, size_t size_bytes, GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_libelf);
    if (size_bytes < sizeof(*header) || memcmp(header->wide.e_ident, ELFMAG, SELFMAG) != 0)
        return error_set(error, ERROR_INVALID, "not an ELF file");
    if (header->wide.e_ident[EI_CLASS] == ELFCLASS32
            ? header->narrow.e_phnum == PN_XNUM ||
                  (header->narrow.e_shoff && !header->narrow.e_shnum)
            : header->wide.e_phnum == PN_XNUM || (header->wide.e_shoff && !header->wide.e_shnum))
        return error_set(error, ERROR_INVALID, "an ELF file with too many sections or segments");
    return true;
}

static struct elf_file *wrap(Elf *elf, void *memory, int fd, GError **error)
{
    g_autoptr(ElfFile) file = g_new(struct elf_file, 1);

    *file = (struct elf_file){ elf, memory, fd };
    if (elf_kind(elf) == ELF_K_ELF)
        return g_steal_pointer(&file);
    error_set(error, ERROR_INVALID, "a damaged ELF file: %s", elf ? "bad header" : elf_errmsg(-1));
    return NULL;
}

/* A file of the same size that holds nothing but the header. RLIMIT_FSIZE may forbid it. */
static int open_stand_in(int fd, const union file_header *header)
{
    g_auto(Descriptor) stand_in = memfd_create("elf-header", MFD_CLOEXEC);
    struct stat status;

    if (stand_in < 0 || fstat(fd, &status) < 0 || ftruncate(stand_in, status.st_size) < 0 ||
        write(stand_in, header, sizeof(*header)) < 0)
        return errno == EFBIG ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    return descriptor_steal(&stand_in);
}

/* elf_begin() reads the header again, which its owner may have rewritten since the check, and
 * nothing else. So it is shown a stand-in, whose descriptor then becomes the real file's. */
static struct elf_file *open_checked(int fd, const union file_header *header, GError **error)
{
    int own_fd = open_stand_in(fd, header);

    if (own_fd >= 0) {
        g_autoptr(ElfFile) file = wrap(elf_begin(own_fd, ELF_C_READ, NULL), NULL, own_fd, error);

        if (!file || dup3(fd, own_fd, O_CLOEXEC) >= 0)
            return g_steal_pointer(&file);
    }
    error_set_errno(error, "opening an ELF file");
    return NULL;
}

struct elf_file *elf_file_open(int fd, GError **error)
{
    union file_header header;
    ssize_t size_bytes = pread(fd, &header, sizeof(header), 0);

    if (size_bytes < 0) {
        error_set_errno(error, "reading an ELF file");
        return NULL;
    }
    return check_header(&header, size_bytes, error) ? open_checked(fd, &header, error) : NULL;
}

struct elf_file *elf_file_open_memory(void *memory, size_t size_bytes, GError **error)
{
    if (check_header(memory, size_bytes, error))
        return wrap(elf_memory(memory, size_bytes), memory, -1, error);
    g_free(memory);
    return NULL;
}

struct elf_file *elf_file_open_vdso(GError **error)
{
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!vdso) {
        error_set(error, ERROR_NOT_FOUND, "the kernel gave this process no vDSO");
        return NULL;
    }
    /* The section headers come last. libelf may write to its memory, so it gets a copy. */
    size_t size_bytes = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;

    return elf_file_open_memory(memcpy(g_malloc(size_bytes), vdso, size_bytes), size_bytes, error);
}

void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    g_free(file->memory);
    descriptor_clear(&file->fd);
    g_atomic_pointer_add(&all_shared_bytes, -(gssize)file->shared_bytes);
    g_free(file);
}

static bool take_from_budget(struct elf_file *file, uint64_t size_bytes)
{
    if (size_bytes > ELF_FILE_BUDGET_BYTES - file->read_bytes)
        return false;
    if (file->read_bytes - file->shared_bytes + size_bytes > ELF_FILE_OWN_BYTES) {
        gssize before_bytes = g_atomic_pointer_add(&all_shared_bytes, size_bytes);

        if (before_bytes + size_bytes > ELF_FILE_SHARED_BYTES) {
            g_atomic_pointer_add(&all_shared_bytes, -(gssize)size_bytes);
            return false;
        }
        file->shared_bytes += size_bytes;
    }
    file->read_bytes += size_bytes;
    return true;
}

struct elf_section elf_file_section_at(struct elf_file *file, size_t index)
{
    Elf_Scn *place = elf_getscn(file->elf, index);
    struct elf_section section = { 0 };

    if (!gelf_getshdr(place, &section.header) || section.header.sh_type == SHT_NOBITS ||
        section.header.sh_flags & SHF_COMPRESSED || !take_from_budget(file, section.header.sh_size))
        return section;
    Elf_Data *data = elf_getdata(place, NULL);

    if (data && data->d_buf && data->d_size)
        section.data = data;
    return section;
}

/* Moves on from the section at *index, which starts as 0. */
static bool next_header(struct elf_file *file, size_t *index, GElf_Shdr *header)
{
    return gelf_getshdr(elf_getscn(file->elf, ++*index), header) != NULL;
}

struct elf_section elf_file_section_of_type(struct elf_file *file, GElf_Word type)
{
    GElf_Shdr header;

    for (size_t index = 0; next_header(file, &index, &header);)
        if (header.sh_type == type)
            return elf_file_section_at(file, index);
    return (struct elf_section){ 0 };
}

size_t elf_file_index_of(struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names_index;

    if (!file->names.data && !elf_getshdrstrndx(file->elf, &names_index))
        file->names = elf_file_section_at(file, names_index);
    for (size_t index = 0; next_header(file, &index, header);)
        if (!strcmp(elf_file_string(&file->names, header->sh_name), name))
            return index;
    return 0;
}

struct elf_section elf_file_section_named(struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    size_t index = elf_file_index_of(file, name, &header);

    return index ? elf_file_section_at(file, index) : (struct elf_section){ 0 };
}

bool elf_file_read(const struct elf_file *file, void *buffer, size_t size_bytes,
                   uint64_t offset_bytes)
{
    ssize_t got_bytes = 1;

    for (size_t at = 0; at < size_bytes && got_bytes > 0; at += got_bytes)
        got_bytes = pread(file->fd, (char *)buffer + at, size_bytes - at, offset_bytes + at);
    return got_bytes > 0;
}

const char *elf_file_string(const struct elf_section *strings, size_t offset_bytes)
{
    const Elf_Data *data = strings->data;

    if (!data || offset_bytes >= data->d_size || ((char *)data->d_buf)[data->d_size - 1])
        return "";
    return (char *)data->d_buf + offset_bytes;
}

static void find_build_id(Elf_Data *notes, GString *id)
{
    const uint8_t *bytes = notes->d_buf;
    size_t next = 0, name_at, id_at;
    GElf_Nhdr note;

    while (!id->len && (next = gelf_getnote(notes, next, &note, &name_at, &id_at))) {
        if (note.n_type != NT_GNU_BUILD_ID || note.n_descsz > ELF_FILE_BUILD_ID_MAX_BYTES ||
            note.n_namesz != sizeof(ELF_NOTE_GNU) ||
            memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            g_string_append_printf(id, "%02x", bytes[id_at + i]);
    }
}

/* libdw's own search would read every note section, however large. */
char *elf_file_build_id(struct elf_file *file)
{
    GString *id = g_string_new(NULL);
    GElf_Shdr header;

    for (size_t index = 0; !id->len && next_header(file, &index, &header);) {
        if (header.sh_type != SHT_NOTE || header.sh_size > NOTES_MAX_BYTES)
            continue;
        Elf_Data *notes = elf_file_section_at(file, index).data;

        if (notes)
            find_build_id(notes, id);
    }
    return g_string_free(id, false);
}

void elf_file_stop_reading(struct elf_file *file)
{
    elf_cntl(file->elf, ELF_C_FDDONE);
    descriptor_clear(&file->fd);
    g_atomic_pointer_add(&all_shared_bytes, -(gssize)file->shared_bytes);
    file->shared_bytes = 0;
}

void elf_file_find_code(struct elf_file *file, struct elf_code *code)
{
    GElf_Phdr header;

    code->count = 0;
    for (int i = 0;
         code->count < G_N_ELEMENTS(code->segments) && gelf_getphdr(file->elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && header.p_flags & PF_X)
            code->segments[code->count++] =
                (struct elf_segment){ header.p_vaddr, header.p_offset, header.p_filesz };
    }
}

uint64_t elf_code_address(const struct elf_code *code, uint64_t offset_bytes)
{
    for (size_t i = 0; i < code->count; i++) {
        const struct elf_segment *segment = &code->segments[i];

        if (offset_bytes - segment->offset_bytes < segment->size_bytes)
            return offset_bytes - segment->offset_bytes + segment->address;
    }
    return UINT64_MAX;
}
