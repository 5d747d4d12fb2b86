#include "unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "symbols/kernel_cache.h"

static void test_functions_come_back_only_whole_and_for_their_key(void **state)
{
    struct table_function functions[] = { { 100, 10, 0 }, { 110, 5, 2 } };
    struct kernel_names names = { { functions, 2, (char[]){ "a\0b" }, 4 }, 100, 110 }, found;
    g_autofree char *folder = kernel_cache_folder(), *key = kernel_cache_key();
    g_autofree char *path = g_build_filename(folder, "kernel-functions", NULL);
    struct stat status;

    assert_false(kernel_cache_read(folder, key, &found));
    kernel_cache_write(folder, key, &names);
    assert_false(kernel_cache_read(folder, "another boot", &found));
    assert_true(kernel_cache_read(folder, key, &found));
    assert_string_equal(found.table.names + table_find(&found.table, 112)->name_offset, "b");
    assert_int_equal(found.last, 110);
    table_clear(&found.table);
    assert_int_equal(stat(path, &status), 0);
    while (status.st_size--) {
        assert_int_equal(truncate(path, status.st_size), 0);
        assert_false(kernel_cache_read(folder, key, &found));
    }
    functions[1].name_offset = 4;
    kernel_cache_write(folder, key, &names);
    assert_false(kernel_cache_read(folder, key, &found));
    unlink(path);
    rmdir(folder);
}

static void test_folder_that_others_can_enter_or_redirect_is_not_used(void **state)
{
    g_autofree char *folder = kernel_cache_folder();

    chmod(folder, 0755);
    assert_null(kernel_cache_folder());
    rmdir(folder);
    assert_int_equal(symlink(".", folder), 0);
    assert_null(kernel_cache_folder());
    unlink(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_functions_come_back_only_whole_and_for_their_key),
        cmocka_unit_test(test_folder_that_others_can_enter_or_redirect_is_not_used),
    };
    char scratch[] = "/tmp/phasor-cache-XXXXXX";

    setenv("TMPDIR", mkdtemp(scratch), true);
    return cmocka_run_group_tests(tests, NULL, NULL) | rmdir(scratch);
}
