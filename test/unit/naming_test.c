#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/units.h"
#include "symbols/functions.h"
#include "symbols/image.h"

/* Above the kernel's largest. */
#define GONE_PID (1 << 23)
#define LOADING_NS (60 * NS_PER_S)

struct scene {
    struct opener *opener;
    struct binaries *binaries;
    struct mapping_facts facts;
    char *own_path, *copy_path;
};

static __attribute__((noinline)) int landmark(int number)
{
    return 3 * number + 1;
}

static void keep_own_code(const struct mapping_facts *facts, void *data)
{
    struct scene *scene = data;

    if (facts->start <= (uintptr_t)landmark && (uintptr_t)landmark < facts->end) {
        scene->facts = *facts;
        scene->facts.path = scene->own_path = g_strdup(facts->path);
    }
}

static int set_up(void **state)
{
    struct scene *scene = *state = g_new0(struct scene, 1);

    scene->opener = opener_new_local("/sys");
    scene->binaries = binaries_new(scene->opener);
    close(g_file_open_tmp("phasor-naming-XXXXXX", &scene->copy_path, NULL));
    return opener_list_mappings(scene->opener, getpid(), keep_own_code, scene);
}

static int tear_down(void **state)
{
    g_autofree struct scene *scene = *state;

    binaries_free(scene->binaries);
    opener_free(scene->opener);
    unlink(scene->copy_path);
    g_free(scene->copy_path);
    g_free(scene->own_path);
    return 0;
}

/* Puts a new copy of this program in place, and returns when it was made. */
static int64_t copy_program(const struct scene *scene, struct stat *status)
{
    g_autofree char *data = NULL;
    size_t size_bytes = 0;

    assert_true(g_file_get_contents(scene->own_path, &data, &size_bytes, NULL));
    assert_true(g_file_set_contents(scene->copy_path, data, size_bytes, NULL));
    assert_int_equal(chmod(scene->copy_path, 0700), 0);
    assert_int_equal(stat(scene->copy_path, status), 0);
    return status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec;
}

static struct mapping *map_copy(const struct scene *scene)
{
    struct mapping_facts facts = scene->facts;
    struct stat status;
    int64_t made_ns = copy_program(scene, &status);

    facts.path = scene->copy_path;
    facts.inode = status.st_ino;
    return mapping_new(&facts, made_ns);
}

/* Drops the reference to the mapping. */
static void assert_name(struct scene *scene, struct mapping *mapping, uint32_t pid,
                        const char *expected)
{
    struct code_row row = { .leaf = { mapping, (uintptr_t)landmark + 1 } };

    binaries_request(scene->binaries, mapping, pid, row.leaf.address);
    binaries_wait(scene->binaries, LOADING_NS);
    assert_true(binaries_locate(scene->binaries, &row.leaf, (struct locating){ 0 }));
    assert_string_equal(
        row.leaf.location && row.leaf.location->function ? row.leaf.location->function : "",
        expected);
    code_row_clear(&row);
}

static void test_running_process_is_named(void **state)
{
    struct scene *scene = *state;

    assert_name(scene, mapping_new(&scene->facts, g_get_real_time() * NS_PER_US), getpid(),
                "landmark");
}

static void test_process_that_has_gone_is_named_from_its_path(void **state)
{
    assert_name(*state, map_copy(*state), GONE_PID, "landmark");
}

static void test_file_replaced_since_gives_no_names(void **state)
{
    struct mapping *mapping = map_copy(*state);
    struct stat status;

    copy_program(*state, &status);
    assert_name(*state, mapping, GONE_PID, "");
}

static void test_file_rewritten_since_gives_no_names_whatever_its_mtime(void **state)
{
    struct scene *scene = *state;
    struct mapping *mapping = map_copy(scene);

    mapping->seen_ns -= NS_PER_S;
    assert_int_equal(utimensat(AT_FDCWD, scene->copy_path, (struct timespec[2]){ 0 }, 0), 0);
    assert_name(scene, mapping, GONE_PID, "");
}

static void test_our_private_data_is_not_opened_for_a_file_on_another_device(void **state)
{
    struct scene *scene = *state;
    struct mapping *mapping = map_copy(scene);

    assert_int_equal(chmod(scene->copy_path, 0600), 0);
    mapping->seen_ns = g_get_real_time() * NS_PER_US + NS_PER_S;
    mapping->device = UINT64_MAX;
    assert_name(scene, mapping, GONE_PID, "");
}

static void test_deleted_file_is_named_if_another_run_was_caught(void **state)
{
    struct scene *scene = *state;
    struct mapping *first = map_copy(scene);
    struct mapping_facts facts = scene->facts;

    facts.path = scene->copy_path;
    facts.inode = first->inode;
    assert_name(scene, first, GONE_PID, "landmark");
    unlink(scene->copy_path);
    assert_name(scene, mapping_new(&facts, g_get_real_time() * NS_PER_US), GONE_PID, "landmark");
}

static void test_system_file_opened_just_before_is_bound_at_once(void **state)
{
    struct scene *scene = *state;
    struct mapping_facts facts = { .start = 4096, .end = 8192, .path = "/bin/sh" };
    struct stat status;

    assert_int_equal(stat(facts.path, &status), 0);
    if (status.st_uid || status.st_ctime > time(NULL) - 120) {
        print_message("/bin/sh is new, or is not root's\n");
        skip();
    }
    facts.inode = status.st_ino;
    struct mapping *first = mapping_new(&facts, g_get_real_time() * NS_PER_US);
    struct mapping *later = mapping_new(&facts, first->seen_ns + 9 * NS_PER_S);

    binaries_request(scene->binaries, first, GONE_PID, facts.start);
    binaries_wait(scene->binaries, LOADING_NS);
    binaries_request(scene->binaries, later, GONE_PID, facts.start);
    assert_ptr_equal(binaries_code(scene->binaries, later), binaries_code(scene->binaries, first));
    assert_non_null(binaries_code(scene->binaries, later)->image);
    mapping_unref(first);
    mapping_unref(later);
}

static void test_owner_gets_half_of_the_room_for_names_and_gets_it_back(void **state)
{
    struct scene *scene = *state;
    int fd = open(scene->own_path, O_RDONLY | O_CLOEXEC);
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);
    struct image *image = image_load(file, NULL);
    struct cfi *cfi = cfi_load(fd);

    close(fd);
    binaries_free(scene->binaries);
    scene->binaries =
        binaries_new_within(scene->opener, 3 * (image_size_bytes(image) + cfi_size_bytes(cfi)));
    cfi_free(cfi);
    image_free(image);
    assert_name(scene, map_copy(scene), GONE_PID, "landmark");

    struct mapping *second = map_copy(scene);
    struct mapping_facts facts = scene->facts;

    facts.path = scene->copy_path;
    facts.inode = second->inode;
    assert_name(scene, second, GONE_PID, "");
    binaries_trim(scene->binaries, INT64_MAX);
    assert_name(scene, mapping_new(&facts, INT64_MAX), GONE_PID, "landmark");
}

static void test_samples_are_summed_by_function_over_ten_seconds(void **state)
{
    struct scene *scene = *state;
    struct functions *functions = functions_new(scene->binaries, 0);
    struct mapping *mapping = map_copy(scene);

    binaries_request(scene->binaries, mapping, GONE_PID, (uintptr_t)landmark);
    binaries_wait(scene->binaries, LOADING_NS);
    for (int time_s = 100; time_s < 113; time_s++) {
        struct window *window = window_new();
        struct code_row row = { { .samples = 1 },
                                window->time_s = time_s,
                                { mapping_ref(mapping), (uintptr_t)landmark + time_s % 2 } };

        g_array_append_val(window->code, row);
        functions_take(functions, window, time_s == 112);
        assert_int_equal(window->code->len, time_s == 109 || time_s == 112);
        if (window->code->len) {
            row = g_array_index(window->code, struct code_row, 0);
            assert_string_equal(row.leaf.location->function, "landmark");
            assert_int_equal(row.time_s, time_s / 10 * 10);
            assert_int_equal(row.usage.samples, time_s % 10 + 1);
        }
        window_free(window);
    }
    functions_free(functions);
    mapping_unref(mapping);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_running_process_is_named),
        TEST(test_process_that_has_gone_is_named_from_its_path),
        TEST(test_file_replaced_since_gives_no_names),
        TEST(test_file_rewritten_since_gives_no_names_whatever_its_mtime),
        TEST(test_our_private_data_is_not_opened_for_a_file_on_another_device),
        TEST(test_deleted_file_is_named_if_another_run_was_caught),
        TEST(test_system_file_opened_just_before_is_bound_at_once),
        TEST(test_owner_gets_half_of_the_room_for_names_and_gets_it_back),
        TEST(test_samples_are_summed_by_function_over_ten_seconds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
