#include "unit.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "samples.h"
#include "symbols/debug_file.h"
#include "symbols/image.h"

typedef struct image Image;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

static int make_samples(void **state)
{
    return samples_make("test/unit/image_samples");
}

static struct image *load_from(int fd, const char *debug_name, GError **error)
{
    g_autofree char *debug_dir = samples_path(debug_name);
    struct debug_places places = { debug_dir, "/nowhere/sample", { .st_uid = geteuid() } };
    g_autoptr(ElfFile) file = elf_file_open(fd, error);
    g_autoptr(ElfFile) separate = file ? debug_file_find(&places, file) : NULL;

    return file ? image_load(file, separate) : NULL;
}

static struct image *load(const GString *file, const char *debug_name, GError **error)
{
    int fd = samples_file_of(file->str, file->len);
    struct image *image = load_from(fd, debug_name, error);

    assert_int_equal(close(fd), 0);
    return image;
}

static const char *name_at(struct image *image, uint64_t position)
{
    struct image_symbol symbol;

    return image_find(image, position, &symbol) ? symbol.name : "-";
}

static uint64_t code_offset(const GString *file)
{
    return (char *)memmem(file->str, file->len, "CODE", 4) - file->str;
}

static void assert_name(const char *sample, const char *debug_name, unsigned at_bytes,
                        const char *expected)
{
    g_autoptr(GString) file = samples_read(sample);
    g_autoptr(Image) image = load(file, debug_name, NULL);

    assert_string_equal(image_build_id(image), "abcdef01");
    assert_string_equal(name_at(image, code_offset(file) + at_bytes), expected);
}

static void test_function_covers_its_own_bytes_only(void **state)
{
    g_autoptr(GString) file = samples_read("full");
    g_autoptr(Image) image = load(file, "none", NULL);
    uint64_t code = code_offset(file);
    struct image_symbol symbol;

    assert_string_equal(name_at(image, code + 15), "-");
    assert_string_equal(name_at(image, code + 16), "exported");
    assert_string_equal(name_at(image, code + 23), "exported");
    assert_string_equal(name_at(image, code + 24), "-");
    assert_string_equal(name_at(image, code + 100), "inner");
    assert_string_equal(name_at(image, code + 132), "-");
    assert_string_equal(name_at(image, UINT64_MAX), "-");
    assert_true(image_find(image, code + 120, &symbol));
    assert_string_equal(symbol.name, "outer");
    assert_int_equal(symbol.offset_bytes, code + 80);
}

static void test_best_alias_is_shown(void **state)
{
    assert_name("full", "none", 48, "public");
    assert_name("full", "none", 64, "strong");
    assert_name("full", "none", 144, "md::step");
    assert_name("full", "none", 160, "versioned");
}

static void test_stripped_names_come_from_matching_debug_data(void **state)
{
    assert_name("full", "none", 32, "private");
    assert_name("stripped", "none", 16, "exported");
    assert_name("stripped", "none", 32, "-");
    assert_name("stripped", "right", 32, "private");
    assert_name("stripped", "wrong", 32, "-");
    assert_name("embedded", "none", 16, "exported");
    assert_name("embedded", "none", 32, "private");
}

static void test_stubs_are_named_as_binutils_names_them(void **state)
{
    g_autoptr(GString) stubs = samples_read("stubs");
    g_auto(GStrv) words = g_strsplit_set(g_strchomp(stubs->str), " \n", -1);

    assert_int_equal(g_strv_length(words), 4 * 3);
    for (char **word = words; *word; word += 3) {
        g_autoptr(GString) file = samples_read(word[0]);
        g_autoptr(Image) image = load(file, "none", NULL);

        assert_string_equal(name_at(image, g_ascii_strtoull(word[1], NULL, 16) + 8), word[2]);
    }
}

static void test_stripped_program_keeps_the_starts_of_its_functions(void **state)
{
    g_autoptr(GString) full_file = samples_read("program");
    g_autoptr(GString) file = samples_read("bare");
    g_autoptr(Image) full = load(full_file, "none", NULL);
    g_autoptr(Image) bare = load(file, "none", NULL);
    g_autoptr(GString) kept = g_string_new(NULL);
    unsigned compared = 0;

    for (uint64_t at = 0; at < file->len; at += 3) {
        struct image_symbol symbol;

        if (image_find(bare, at, &symbol)) {
            assert_string_equal(symbol.name, name_at(full, at));
            g_string_append(kept, symbol.name);
        } else if (image_entry_at(bare, at) != UINT64_MAX && image_find(full, at, &symbol) &&
                   !strcmp(symbol.name, "main")) {
            assert_int_equal(image_entry_at(bare, at), symbol.offset_bytes);
            compared++;
        }
    }
    assert_true(compared > 1);
    assert_contains(kept->str, "_start");
#ifdef __x86_64__
    assert_contains(kept->str, "__restore_rt");
#endif
}

static void test_oversized_parts_cost_only_their_names(void **state)
{
    g_autoptr(GString) file = samples_read("full");
    Elf64_Ehdr *header = (Elf64_Ehdr *)file->str;
    Elf64_Shdr *sections = (Elf64_Shdr *)(file->str + header->e_shoff);
    g_autoptr(GError) error = NULL;

    assert_name("bomb", "none", 16, "exported");
    assert_name("bomb", "none", 32, "-");

    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB)
            sections[i].sh_size = sizeof(Elf64_Sym) << 25;
    int fd = samples_file_of(file->str, file->len);

    assert_int_equal(ftruncate(fd, INT64_C(1) << 40), 0);
    g_autoptr(Image) image = load_from(fd, "none", NULL);

    close(fd);
    assert_string_equal(name_at(image, code_offset(file) + 16), "exported");
    assert_string_equal(name_at(image, code_offset(file) + 32), "-");

    header->e_shnum = 0;
    sections[0].sh_size = INT32_MAX;
    assert_null(load(file, "none", &error));
    assert_contains(error->message, "too many sections");
}

static void damage(GString *file, GRand *random)
{
    /* The tables are at the two ends, and padding is in between. */
    int reach_bytes = MIN(file->len - 8, 2048);

    for (int count = g_rand_int_range(random, 1, 12); count; count--) {
        size_t at = g_rand_int_range(random, 0, reach_bytes);

        samples_damage_at(file, g_rand_boolean(random) ? at : file->len - 8 - at, random);
    }
    if (g_rand_int_range(random, 0, 8) == 0)
        g_string_truncate(file, g_rand_int_range(random, 0, file->len));
}

static void test_damaged_file_gives_valid_names_or_an_error(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) full = samples_read("full");
    g_autoptr(GString) embedded = samples_read("embedded");
    unsigned refused = 0, named = 0;

    for (int round = 0; round < 4000; round++) {
        const GString *whole = round % 8 ? full : embedded;
        g_autoptr(GString) file = g_string_new_len(whole->str, whole->len);
        g_autoptr(GError) error = NULL;

        damage(file, random);
        g_autoptr(Image) image = load(file, "none", &error);

        assert_true(!image != !error);
        refused += !image;
        for (uint64_t at = 0; image && at < 2048; at += 16) {
            assert_true(g_utf8_validate(name_at(image, at), -1, NULL));
            named += !strcmp(name_at(image, at), "private");
        }
    }
    assert_true(refused > 10 && named > 1000);
}

static void *load_repeatedly(void *file)
{
    size_t found = 0;

    for (int round = 0; round < 50; round++) {
        g_autoptr(Image) image = load(file, "right", NULL);

        found += !strcmp(name_at(image, code_offset(file) + 32), "private");
    }
    return GSIZE_TO_POINTER(found);
}

static void test_threads_load_side_by_side(void **state)
{
    g_autoptr(GString) file = samples_read("stripped");
    GThread *threads[4];

    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("loader", load_repeatedly, file);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_int_equal(GPOINTER_TO_SIZE(g_thread_join(threads[i])), 50);
}

static void test_vdso_agrees_with_the_dynamic_linker(void **state)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char *function = dlsym(vdso, "__vdso_clock_gettime");
    g_autoptr(Image) image = image_load_vdso(NULL);

    if (!function)
        function = dlsym(vdso, "__kernel_clock_gettime");
    assert_contains(name_at(image, (uintptr_t)function - getauxval(AT_SYSINFO_EHDR)),
                    "clock_gettime");
}

static struct image *load_kernel(const char *text, GError **error)
{
    int fd = samples_file_of(text, strlen(text));
    struct image *image = image_load_kernel(fd, NULL, error);

    assert_int_equal(close(fd), 0);
    return image;
}

static void test_kernel_function_ends_at_the_next_symbol(void **state)
{
    g_autoptr(Image) image = load_kernel("0000000000000000 A per_cpu_start\n"
                                         "ffffffff9a000000 T _stext\n"
                                         "ffffffff9a000000 t __start\n"
                                         "ffffffff9a000000 T startup\n"
                                         "ffffffff9a0000f0 t __pfx_helper\n"
                                         "ffffffff9a000100 t helper\n"
                                         "ffffffff9a000200 T _etext\n"
                                         "ffffffff9a000300 D table\n"
                                         "not a symbol\n"
                                         "ffffffffc0800100 t last\t[net]\n"
                                         "ffffffffc0000080 d state\t[disk]\n"
                                         "ffffffffc0000000 t submit\t[disk]\n",
                                         NULL);
    struct image_symbol symbol, again;

    assert_string_equal(name_at(image, 0xffffffff9a0000ef), "startup");
    assert_string_equal(name_at(image, 0xffffffff9a0000f0), "-");
    assert_string_equal(name_at(image, 0xffffffff9a000200), "-");
    assert_string_equal(name_at(image, 0xffffffff9a000300), "-");
    assert_string_equal(name_at(image, 0xffffffffc000007f), "submit");
    assert_string_equal(name_at(image, 0xffffffffc0000080), "-");
    assert_string_equal(name_at(image, 0xffffffffc0800fff), "last");
    assert_string_equal(name_at(image, 0xffffffffc0801000), "-");
    assert_true(image_find(image, 0xffffffff9a0001ff, &symbol));
    assert_int_equal(symbol.offset_bytes, 0x100);

    g_autoptr(Image) moved = load_kernel("ffffffff81000000 T startup\n"
                                         "ffffffffc0555000 t submit\t[disk]\n",
                                         NULL);

    assert_true(image_find(image, 0xffffffffc0000000, &symbol));
    assert_true(image_find(moved, 0xffffffffc0555000, &again));
    assert_int_equal(symbol.offset_bytes, again.offset_bytes);
}

static void test_long_kernel_list_loses_no_line(void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 1; i <= 20000; i++)
        g_string_append_printf(text, "%016x t f%u\n", i * 16, i);
    g_autoptr(Image) image = load_kernel(text->str, NULL);

    for (unsigned i = 1; i <= 20000; i++)
        assert_int_equal(g_ascii_strtoull(name_at(image, i * 16 + 15) + 1, NULL, 10), i);
}

static void test_hidden_kernel_addresses_name_the_setting(void **state)
{
    g_autoptr(GError) error = NULL;

    assert_null(load_kernel("0000000000000000 T _stext\n0000000000000000 t helper\n", &error));
    assert_contains(error->message, "kptr_restrict");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_function_covers_its_own_bytes_only),
        cmocka_unit_test(test_best_alias_is_shown),
        cmocka_unit_test(test_stripped_names_come_from_matching_debug_data),
        cmocka_unit_test(test_stubs_are_named_as_binutils_names_them),
        cmocka_unit_test(test_stripped_program_keeps_the_starts_of_its_functions),
        cmocka_unit_test(test_oversized_parts_cost_only_their_names),
        cmocka_unit_test(test_damaged_file_gives_valid_names_or_an_error),
        cmocka_unit_test(test_threads_load_side_by_side),
        cmocka_unit_test(test_vdso_agrees_with_the_dynamic_linker),
        cmocka_unit_test(test_kernel_function_ends_at_the_next_symbol),
        cmocka_unit_test(test_long_kernel_list_loses_no_line),
        cmocka_unit_test(test_hidden_kernel_addresses_name_the_setting),
    };

    return cmocka_run_group_tests(tests, make_samples, samples_remove);
}
