#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "opener_rig.h"
#include "samples.h"
#include "symbols/binary.h"

#define CHAIN                                                                                      \
    "md::(anonymous namespace)::Box::inner /build/include/inner.h:2; "                             \
    "md::middle<int> /build/src/sample.cc:4; md::outer /build/src/sample.cc:7"

typedef struct binary Binary;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binary, binary_unref)

static int make_samples(void **state)
{
    return samples_make("test/unit/debug_samples");
}

/* Closes fd. */
static struct binary *load_within(int fd, const char *path, size_t room_bytes)
{
    g_autofree char *debug_dir = samples_path("system");
    struct debug_places places = { debug_dir, path };
    struct room *room = room_new(room_bytes);
    struct binary *binary = binary_new(room, 0);

    assert_int_equal(fstat(fd, &places.status), 0);
    binary_load_debug_info(binary, binary_load_code(binary, fd, &places, false), &places);
    if (binary->image)
        binary->locator = locator_new(binary->image, &binary->share);
    room_unref(room);
    close(fd);
    return binary;
}

static struct binary *load(const char *name)
{
    g_autofree char *path = samples_path(name);

    return load_within(open(path, O_RDONLY | O_CLOEXEC), path, BINARIES_KEPT_BYTES);
}

static const struct location *find(struct binary *binary, uint64_t position, bool is_exact)
{
    return locator_find(binary->locator, binary->debug_info, position, is_exact);
}

static uint64_t mark_of(const char *name)
{
    g_autoptr(GString) file = samples_read(name);

    return (char *)memmem(file->str, file->len, "MARK", 4) - file->str;
}

static char *describe(const struct location *location)
{
    GString *text = g_string_new(NULL);

    for (; location; location = location->inlined_in) {
        g_string_append(text, location->function ?: "?");
        if (location->source)
            g_string_append_printf(text, " %s:%u", location->source, location->line);
        g_string_append(text, location->inlined_in ? "; " : "");
    }
    return g_string_free(text, false);
}

static void assert_mark(const char *name, const char *expected)
{
    g_autoptr(Binary) binary = load(name);
    g_autofree char *found = describe(find(binary, mark_of(name), false));

    if (strcmp(found, expected) != 0)
        fail_msg("%s has “%s”, not “%s”", name, found, expected);
}

static void test_inlined_functions_have_whole_names_and_lines(void **state)
{
    static const char *const names[] = { "gcc5",   "gcc4",   "wide", "lto",
                                         "clang5", "clang4", "zstd", "shared" };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_mark(names[i], CHAIN);
}

static void test_fortran_internal_procedure_follows_its_host(void **state)
{
    g_autoptr(Binary) binary = load("fortran");
    g_autoptr(GString) file = samples_read("fortran");
    g_autoptr(GString) all = g_string_new(NULL);

    for (uint64_t at = 0; at < file->len; at++) {
        g_autofree char *found = describe(find(binary, at, false));

        g_string_append(all, found);
    }
    assert_contains(all->str,
                    "heat::step::flux /build/src/heat.f90:7; heat::step /build/src/heat.f90:4");
}

static void test_debug_file_is_found_by_its_link(void **state)
{
    assert_mark("beside/library", CHAIN);
    assert_mark("hidden/library", CHAIN);
    assert_mark("global/library", CHAIN);
    assert_mark("summed/library", CHAIN);
}

static void test_wrong_or_private_debug_file_is_left_alone(void **state)
{
    assert_mark("stale/library", "md::outer");
    assert_mark("changed/library", "md::outer");
    assert_mark("pipe/library", "md::outer");
    assert_mark("private/library", "md::outer");
}

static void test_another_users_debug_file_is_left_alone(void **state)
{
    skip_unless_root();
    g_autofree char *path = samples_path("foreign/library.debug");

    assert_mark("foreign/library", CHAIN);
    assert_int_equal(chown(path, 61001, 61001), 0);
    assert_mark("foreign/library", "md::outer");
}

static void test_missing_parts_cost_only_inlined_functions(void **state)
{
    assert_mark("split", "md::outer /build/include/inner.h:2");
    assert_mark("orphan", "md::outer src/sample.cc:7");
}

static void test_debug_information_that_would_take_gigabytes_is_left_out(void **state)
{
    assert_mark("greedy", "md::outer");
}

/* The linker moves the discarded function to address 0, from where it covers the real code. */
static void test_discarded_code_covers_nothing(void **state)
{
    g_autoptr(Binary) binary = load("gcc5");

    for (uint64_t at = 0; at < 16384; at++) {
        const struct location *location = find(binary, at, false);

        assert_true(location->line < 8 && !location->function == !location->line);
    }
}

static void test_addresses_share_a_location_unless_only_their_offset_tells(void **state)
{
    g_autoptr(Binary) full = load("gcc5");
    g_autoptr(Binary) stripped = load("stripped");
    uint64_t mark = mark_of("gcc5");
    const struct location *first = find(full, mark + 1, true);

    assert_ptr_equal(find(full, mark + 2, false), first);
    assert_int_equal(find(full, mark, true)->offset_bytes, mark + 1);
    assert_int_equal(find(full, mark, true)->function_offset_bytes, -1);
    assert_ptr_equal(find(stripped, mark + 1, false), find(stripped, mark + 2, false));
    assert_int_equal(find(stripped, mark + 1, true)->offset_bytes, mark + 1);
    assert_int_equal(find(stripped, mark + 2, true)->offset_bytes, mark + 2);
}

static void test_lines_agree_with_libdw(void **state)
{
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    g_autoptr(Binary) binary = load_within(dup(fd), "/proc/self/exe", BINARIES_KEPT_BYTES);
    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    unsigned compared = 0;

    for (uint64_t at = 0; dwarf && at < 1 << 20; at += 7) {
        uint64_t address = image_address_of(binary->image, at);
        Dwarf_Die unit;
        Dwarf_Line *row =
            dwarf_addrdie(dwarf, address, &unit) ? dwarf_getsrc_die(&unit, address) : NULL;
        int line;

        if (dwarf_lineno(row, &line) != 0)
            continue;
        assert_int_equal(find(binary, at, false)->line, line);
        assert_string_equal(basename(find(binary, at, false)->source),
                            basename(dwarf_linesrc(row, NULL, NULL)));
        compared++;
    }
    dwarf_end(dwarf);
    close(fd);
    if (!dwarf) {
        print_message("this test was built without -g\n");
        skip();
    }
    assert_true(compared > 1000);
}

static void test_as_room_runs_out_lines_go_first_and_memory_stays_within_it(void **state)
{
    g_autofree char *path = samples_path("gcc5");
    uint64_t mark = mark_of("gcc5");
    unsigned with_lines = 0, with_names = 0;

    for (size_t room_bytes = 1000; room_bytes < 1000000; room_bytes += room_bytes / 8) {
        g_autoptr(Binary) binary = load_within(open(path, O_RDONLY | O_CLOEXEC), path, room_bytes);
        g_autofree char *found = binary->image ? describe(find(binary, mark, true)) : NULL;

        with_lines += !g_strcmp0(found, CHAIN);
        with_names += !g_strcmp0(found, "md::outer");
        assert_true(!with_names || (found && strstr(found, "md::outer")));
        assert_true(binary->share.size_bytes <= room_bytes / 2);
    }
    assert_true(with_lines && with_names);
}

/* Aims at one section at a time, since most of so small a file is padding. */
static void damage(GString *file, GRand *random)
{
    const Elf64_Ehdr *header = (void *)file->str;
    Elf64_Shdr section =
        ((Elf64_Shdr *)(file->str + header->e_shoff))[g_rand_int_range(random, 1, header->e_shnum)];

    if (!section.sh_size || section.sh_type == SHT_NOBITS || section.sh_flags & SHF_EXECINSTR)
        section = (Elf64_Shdr){ .sh_offset = header->e_shoff,
                                .sh_size = header->e_shnum * sizeof section - 8 };
    for (int count = g_rand_int_range(random, 1, 5); count; count--)
        samples_damage_at(file, section.sh_offset + g_rand_int_range(random, 0, section.sh_size),
                          random);
}

static void test_damaged_file_gives_valid_locations(void **state)
{
    static const char *const names[] = { "gcc5", "gcc4", "gcc2", "clang5", "lto", "shared" };
    /* For a longer search by hand. */
    unsigned rounds = g_ascii_strtoull(g_getenv("PHASOR_TEST_ROUNDS") ?: "3000", NULL, 10);
    g_autoptr(GRand) random = g_rand_new_with_seed(rounds);
    unsigned inlined = 0;

    for (unsigned round = 0; round < rounds; round++) {
        const char *name = names[round % G_N_ELEMENTS(names)];
        g_autoptr(GString) file = samples_read(name);
        uint64_t mark = mark_of(name);

        damage(file, random);
        g_autoptr(Binary) binary =
            load_within(samples_file_of(file->str, file->len), "/nowhere/sample", 1 << 26);

        for (uint64_t at = mark - 4; binary->image && at < mark + 12; at += 2) {
            g_autofree char *found = describe(find(binary, at, true));

            assert_true(g_utf8_validate(found, -1, NULL));
            inlined += at == mark && !strcmp(found, CHAIN);
        }
    }
    assert_in_range(inlined, rounds / 10, rounds - rounds / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_inlined_functions_have_whole_names_and_lines),
        cmocka_unit_test(test_fortran_internal_procedure_follows_its_host),
        cmocka_unit_test(test_debug_file_is_found_by_its_link),
        cmocka_unit_test(test_wrong_or_private_debug_file_is_left_alone),
        cmocka_unit_test(test_another_users_debug_file_is_left_alone),
        cmocka_unit_test(test_missing_parts_cost_only_inlined_functions),
        cmocka_unit_test(test_debug_information_that_would_take_gigabytes_is_left_out),
        cmocka_unit_test(test_discarded_code_covers_nothing),
        cmocka_unit_test(test_addresses_share_a_location_unless_only_their_offset_tells),
        cmocka_unit_test(test_lines_agree_with_libdw),
        cmocka_unit_test(test_as_room_runs_out_lines_go_first_and_memory_stays_within_it),
        cmocka_unit_test(test_damaged_file_gives_valid_locations),
    };

    return cmocka_run_group_tests(tests, make_samples, samples_remove);
}
