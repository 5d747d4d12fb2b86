#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "symbols/elf_file.h"

#define TOO_MANY_SECTIONS 70000

enum {
    HUGE_SECTION = 1, /* runs past the end of the file, so it takes budget but no memory */
    LARGE_SECTION,
    SMALL_SECTION,
    SECTIONS
};

struct sample {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTIONS];
};

static int new_sample(void)
{
    const struct sample sample = {
        { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
          .e_version = EV_CURRENT,
          .e_shoff = offsetof(struct sample, sections),
          .e_shnum = SECTIONS },
        { { .sh_size = TOO_MANY_SECTIONS },
          [HUGE_SECTION] = { .sh_type = SHT_PROGBITS, .sh_size = ELF_FILE_BUDGET_BYTES },
          [LARGE_SECTION] = { .sh_type = SHT_PROGBITS, .sh_size = ELF_FILE_OWN_BYTES + 1 },
          [SMALL_SECTION] = { .sh_type = SHT_PROGBITS, .sh_size = 1024 } },
    };
    int fd = memfd_create("sample", 0);

    assert_int_equal(write(fd, &sample, sizeof sample), sizeof sample);
    assert_int_equal(ftruncate(fd, ELF_FILE_OWN_BYTES + 1), 0);
    return fd;
}

static int is_finished;

static void *keep_rewriting(void *data)
{
    volatile Elf64_Ehdr *header = data;

    while (!g_atomic_int_get(&is_finished))
        header->e_shnum ^= SECTIONS;
    return NULL;
}

static void test_header_that_is_rewritten_cannot_pass_the_limit_on_sections(void **state)
{
    int fd = new_sample();
    void *header = mmap(NULL, sizeof(Elf64_Ehdr), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    GThread *rewriter = g_thread_new("rewriter", keep_rewriting, header);

    for (int opened = 0; opened < 5000;) {
        g_autoptr(ElfFile) file = elf_file_open(fd, NULL);

        if (!file)
            continue;
        opened++;
        assert_null(elf_getscn(file->elf, SECTIONS));
    }
    g_atomic_int_set(&is_finished, true);
    g_thread_join(rewriter);
    munmap(header, sizeof(Elf64_Ehdr));
    close(fd);
}

static bool can_read(int fd, size_t section)
{
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);

    return elf_file_section_at(file, section).data;
}

static void test_open_files_share_a_budget_that_small_ones_do_not_need(void **state)
{
    struct elf_file *files[ELF_FILE_SHARED_BYTES / ELF_FILE_BUDGET_BYTES];
    int fd = new_sample();

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        assert_true(can_read(fd, LARGE_SECTION));
        files[i] = elf_file_open(fd, NULL);
        elf_file_section_at(files[i], HUGE_SECTION);
    }
    assert_false(can_read(fd, LARGE_SECTION));
    assert_true(can_read(fd, SMALL_SECTION));
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        elf_file_close(files[i]);
    assert_true(can_read(fd, LARGE_SECTION));
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_header_that_is_rewritten_cannot_pass_the_limit_on_sections),
        cmocka_unit_test(test_open_files_share_a_budget_that_small_ones_do_not_need),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
