/* Reads parts of an untrusted ELF file through libelf, within a budget. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

/* All that is read of one file. A section that does not fit counts as missing. */
#define ELF_FILE_BUDGET_BYTES (512 << 20)
/* Past a file's own bytes, its sections come from those that all open files share. */
#define ELF_FILE_OWN_BYTES (32 << 20)
#define ELF_FILE_SHARED_BYTES (1 << 30)
#define ELF_FILE_BUILD_ID_MAX_BYTES 64

/* Its data belongs to the file, and is NULL if the section is missing, empty or unreadable. */
struct elf_section {
    GElf_Shdr header;
    Elf_Data *data;
};

struct elf_file {
    Elf *elf;
    void *memory; /* what elf reads from, or NULL */
    int fd;       /* the same, or -1 */
    size_t read_bytes, shared_bytes;
    struct elf_section names; /* of the sections */
};

/* The descriptor stays the caller's. */
struct elf_file *elf_file_open(int fd, GError **error);
/* Takes the memory over, even if it fails. */
struct elf_file *elf_file_open_memory(void *memory, size_t size_bytes, GError **error);
/* Ours, which is that of every 64-bit process. */
struct elf_file *elf_file_open_vdso(GError **error);
void elf_file_close(struct elf_file *file);

typedef struct elf_file ElfFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_close)

struct elf_section elf_file_section_at(struct elf_file *file, size_t index);
struct elf_section elf_file_section_of_type(struct elf_file *file, GElf_Word type);
struct elf_section elf_file_section_named(struct elf_file *file, const char *name);

/* Reads only the section's header. Gives 0 if there is none of that name. */
size_t elf_file_index_of(struct elf_file *file, const char *name, GElf_Shdr *header);
/* Into the caller's memory, and so outside the budget. */
bool elf_file_read(const struct elf_file *file, void *buffer, size_t size_bytes,
                   uint64_t offset_bytes);

/* Empty unless the section is a terminated string table that holds the offset. */
const char *elf_file_string(const struct elf_section *strings, size_t offset_bytes);

/* In hexadecimal, for the caller to free; empty if there is none. */
char *elf_file_build_id(struct elf_file *file);

/* Closes the descriptor, and gives back its part of the shared budget. What was read stays. */
void elf_file_stop_reading(struct elf_file *file);

/* Where the file's code is loaded. Linkers make one or two such segments. */
struct elf_code {
    size_t count;
    struct elf_segment {
        uint64_t address, offset_bytes, size_bytes;
    } segments[16];
};

void elf_file_find_code(struct elf_file *file, struct elf_code *code);
/* The address that the file's own tables use for an offset, or UINT64_MAX outside the code. */
uint64_t elf_code_address(const struct elf_code *code, uint64_t offset_bytes);
