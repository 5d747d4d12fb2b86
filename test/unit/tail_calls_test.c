/* Tail calls in the installed libgomp of both architectures. */
#include "unit.h"

#include <sys/mman.h>
#include <unistd.h>

#include "symbols/tail_calls.h"

static const char *const libraries[] = { "/usr/lib/x86_64-linux-gnu/libgomp.so.1",
                                         "/usr/aarch64-linux-gnu/lib/libgomp.so.1" };

static GByteArray *read_library(const char *path)
{
    char *bytes;
    size_t size_bytes;

    if (!g_file_get_contents(path, &bytes, &size_bytes, NULL)) {
        print_message("%s is not installed\n", path);
        skip();
    }
    return g_byte_array_new_take((void *)bytes, size_bytes);
}

/* Adds up the bytes without a symbol, by what they were found to be. */
static void count_nameless(const GByteArray *file, const char *path, size_t counts[])
{
    int fd = memfd_create("library", 0);

    assert_int_equal(write(fd, file->data, file->len), file->len);
    g_autoptr(ElfFile) library = elf_file_open(fd, NULL);
    struct image *image = library ? image_load(library, NULL) : NULL;
    struct tail_calls *calls = tail_calls_load(fd, path, image);

    for (uint64_t offset_bytes = 0, start; image && offset_bytes < file->len; offset_bytes += 16) {
        if (!image_symbol_at(image, offset_bytes, &start))
            counts[tail_calls_at(calls, offset_bytes)] += 16;
    }
    tail_calls_free(calls);
    image_free(image);
    close(fd);
}

static void test_few_nameless_functions_are_locks_barriers_and_regions(void **state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++) {
        g_autoptr(GByteArray) file = read_library(libraries[i]);
        size_t counts[CALL_CONDITION + 1] = { 0 };

        count_nameless(file, libraries[i], counts);
        assert_in_range(counts[CALL_LOCK], 64, 2048);
        assert_in_range(counts[CALL_BARRIER], 256, 4096);
        assert_in_range(counts[CALL_FORK], 256, 16384);
    }
}

static void test_other_libraries_are_not_searched(void **state)
{
    g_autoptr(GByteArray) file = read_library(libraries[0]);
    size_t counts[CALL_CONDITION + 1] = { 0 };

    count_nameless(file, "/lib/libother.so", counts);
    assert_int_equal(counts[CALL_LOCK] + counts[CALL_BARRIER] + counts[CALL_FORK], 0);
}

static void test_damage_is_read_within_bounds(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    size_t counts[CALL_CONDITION + 1] = { 0 };

    for (int round = 0; round < 60; round++) {
        g_autoptr(GByteArray) file = read_library(libraries[round % 2]);

        for (int left = round * 50; left > 0; left--)
            file->data[g_rand_int_range(random, 0, file->len)] = g_rand_int(random);
        count_nameless(file, libraries[0], counts);
    }
    assert_true(counts[CALL_BARRIER] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_few_nameless_functions_are_locks_barriers_and_regions),
        cmocka_unit_test(test_other_libraries_are_not_searched),
        cmocka_unit_test(test_damage_is_read_within_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
