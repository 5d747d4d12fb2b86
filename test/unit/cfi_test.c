/* Call frame information from files that cannot be trusted. */
#include "unit.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "symbols/cfi_check.h"
#include "symbols/step.h"

/* A copy of cmocka's library, which is small. */
struct copy {
    int fd;
    char *bytes;
    GElf_Shdr entries, index, text;
    size_t program_at; /* of its longest entry */
};

static int set_up(void **state)
{
    struct copy *copy = *state = g_new0(struct copy, 1);
    size_t size_bytes;
    Dl_info library;

    if (!dladdr(dlsym(RTLD_DEFAULT, "_test_malloc"), &library) ||
        !g_file_get_contents(library.dli_fname, &copy->bytes, &size_bytes, NULL))
        return -1;
    copy->fd = memfd_create("copy", MFD_CLOEXEC);
    assert_int_equal(write(copy->fd, copy->bytes, size_bytes), size_bytes);
    g_autoptr(ElfFile) file = elf_file_open(copy->fd, NULL);

    copy->entries = elf_file_section_named(file, ".eh_frame").header;
    copy->index = elf_file_section_named(file, ".eh_frame_hdr").header;
    copy->text = elf_file_section_named(file, ".text").header;
    for (uint32_t at = 0, length = 1, longest = 0; length; at += 4 + length) {
        memcpy(&length, copy->bytes + copy->entries.sh_offset + at, sizeof length);
        /* After the length, the CIE, the range and the size of the augmentation. */
        copy->program_at = length > longest ? copy->entries.sh_offset + at + 17 : copy->program_at;
        longest = MAX(longest, length);
    }
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct copy *copy = *state;

    g_free(copy->bytes);
    return close(copy->fd);
}

static void patch(const struct copy *copy, size_t at, const void *bytes, size_t size_bytes)
{
    assert_int_equal(pwrite(copy->fd, bytes, size_bytes, at), size_bytes);
}

/* Applies the rules at places all over the code, and returns how many there were. */
static unsigned count_rules(const struct copy *copy)
{
    static const uint64_t words[64] = { 1 };
    struct cfi *cfi = cfi_load(copy->fd);
    unsigned count = 0;

    for (size_t at = 0; at < copy->text.sh_size; at += 211) {
        struct cursor cursor = { .known = UINT64_MAX, .stack = { words, G_N_ELEMENTS(words) } };
        Dwarf_Frame *frame = cfi_frame(cfi, copy->text.sh_offset + at, NULL);

        if (frame)
            step_expressed(&cursor, frame, true);
        count += frame != NULL;
        free(frame);
    }
    cfi_free(cfi);
    return count;
}

static void test_rules_that_would_take_all_memory_are_not_run(void **state)
{
    const struct copy *copy = *state;
    const uint8_t far_register[] = { DW_CFA_undefined, 0xff, 0xff, 0xff, 0x3f };
    uint8_t program[CFI_REMEMBERED_MAX + 1] = { DW_CFA_nop };

    assert_true(count_rules(copy) > 50);
    patch(copy, copy->program_at, far_register, sizeof far_register);
    assert_int_equal(count_rules(copy), 0);
    patch(copy, copy->program_at, copy->bytes + copy->program_at, sizeof program);
    assert_true(count_rules(copy) > 50);
    patch(copy, copy->program_at, memset(program, DW_CFA_remember_state, sizeof program),
          sizeof program);
    assert_int_equal(count_rules(copy), 0);
}

static void test_index_cannot_lead_past_the_check(void **state)
{
    const struct copy *copy = *state;
    int32_t into_program = (int32_t)(copy->program_at - copy->index.sh_offset);

    patch(copy, copy->index.sh_offset + 16, &into_program, sizeof into_program);
    assert_int_equal(count_rules(copy), 0);
}

static void test_damage_anywhere_is_survived(void **state)
{
    const struct copy *copy = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    unsigned usable = 0;

    for (int round = 0; round < 1500; round++) {
        const GElf_Shdr *section = round % 8 ? &copy->entries : &copy->index;
        size_t at = section->sh_offset + g_rand_int_range(random, 0, (int)section->sh_size - 4);
        uint32_t noise = g_rand_int(random);

        patch(copy, at, &noise, 1 + round % 4);
        usable += count_rules(copy) > 0;
        patch(copy, at, copy->bytes + at, sizeof noise);
    }
    assert_in_range(usable, 300, 1400);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_rules_that_would_take_all_memory_are_not_run),
        TEST(test_index_cannot_lead_past_the_check),
        TEST(test_damage_anywhere_is_survived),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
