#include "unit.h"

#include <unistd.h>

#include "samples.h"
#include "symbols/perf_map.h"

#define ROOM_BYTES (4 << 20)

struct scene {
    struct share share;
    struct perf_map *map;
    int fd;
};

static int set_up(void **state)
{
    struct scene *scene = *state = g_new(struct scene, 1);
    struct room *room = room_new(ROOM_BYTES);

    share_open(&scene->share, room, 61001);
    room_unref(room);
    scene->map = perf_map_new(&scene->share);
    scene->fd = samples_file_of("", 0);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct scene *scene = *state;

    perf_map_free(scene->map);
    share_close(&scene->share);
    return close(scene->fd);
}

static void append(struct scene *scene, const char *text)
{
    assert_int_equal(write(scene->fd, text, strlen(text)), strlen(text));
    perf_map_read(scene->map, scene->fd);
}

static const char *name_at(struct scene *scene, uint64_t address)
{
    const struct location *location = perf_map_locate(scene->map, address);

    return location ? location->function : "-";
}

static void test_lines_are_read_however_they_are_typed(void **state)
{
    append(*state, "\xef\xbb\xbf"
                   "1000 10 JS:*solve /app/heat.js:3:14\r\n"
                   "\n"
                   "  0x2000\t0X1A  padded \n"
                   "3000 10\n"
                   "4000 -10 backwards\n"
                   "ffffffffffffff00 200 wraps\n"
                   "5000 10 a\x1b[2J\xff\n");
    assert_string_equal(name_at(*state, 0x100f), "JS:*solve /app/heat.js:3:14");
    assert_string_equal(name_at(*state, 0x1010), "-");
    assert_string_equal(name_at(*state, 0x2019), "padded");
    assert_string_equal(name_at(*state, 0x3000), "-");
    assert_string_equal(name_at(*state, 0x4000), "-");
    assert_string_equal(name_at(*state, 0xffffffffffffff00), "-");
    assert_string_equal(name_at(*state, 0x5000), "a?[2J\uFFFD");
    assert_int_equal(perf_map_locate(((struct scene *)*state)->map, 0x1000)->owner, 61001);
}

static void test_half_written_line_waits_for_its_end(void **state)
{
    append(*state, "1000 10 sol");
    assert_string_equal(name_at(*state, 0x1000), "-");
    append(*state, "ve\n");
    assert_string_equal(name_at(*state, 0x1000), "solve");
}

static void test_overlong_line_is_left_out(void **state)
{
    g_autofree char *spaces = g_strnfill(200000, ' ');

    append(*state, "1000 10 long");
    append(*state, spaces);
    append(*state, "2000 10 rest\n3000 10 next\n");
    assert_string_equal(name_at(*state, 0x2000), "-");
    assert_string_equal(name_at(*state, 0x3000), "next");
}

static void test_rewritten_file_is_read_anew(void **state)
{
    append(*state, "1000 10 old\n");
    lseek(((struct scene *)*state)->fd, 0, SEEK_SET);
    append(*state, "2000 10 new\n3000 10 more\n");
    assert_string_equal(name_at(*state, 0x1000), "-");
    assert_string_equal(name_at(*state, 0x2000), "new");
}

/* They add up to more than the room, so replaced ones must give theirs back. */
static void test_later_lines_win(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t last_line[600] = { 0 };

    for (unsigned line = 1; line < 20000; line++) {
        unsigned start = g_rand_int_range(random, 0, 500), size = g_rand_int_range(random, 0, 100);
        unsigned probe = g_rand_int_range(random, 0, G_N_ELEMENTS(last_line));
        g_autofree char *text = g_strdup_printf("%x %x %u\n", start, size, line % 1000 + 1);

        append(*state, text);
        for (unsigned at = start; at < start + size; at++)
            last_line[at] = line % 1000 + 1;
        assert_int_equal(g_ascii_strtoull(name_at(*state, probe), NULL, 10), last_line[probe]);
    }
}

static void test_file_past_the_limit_gives_no_names(void **state)
{
    struct scene *scene = *state;

    append(scene, "1000 10 first\n");
    assert_int_equal(ftruncate(scene->fd, PERF_MAP_MAX_BYTES + 1), 0);
    append(scene, "");
    assert_string_equal(name_at(scene, 0x1000), "-");
}

static void test_file_past_the_room_gives_no_names_and_holds_none(void **state)
{
    struct scene *scene = *state;
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 1; i < 20000; i++)
        g_string_append_printf(text, "%x 10 f\n", i * 16);
    append(scene, text->str);
    assert_string_equal(name_at(scene, 16), "-");
    assert_int_equal(scene->share.size_bytes, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_lines_are_read_however_they_are_typed),
        TEST(test_half_written_line_waits_for_its_end),
        TEST(test_overlong_line_is_left_out),
        TEST(test_rewritten_file_is_read_anew),
        TEST(test_later_lines_win),
        TEST(test_file_past_the_limit_gives_no_names),
        TEST(test_file_past_the_room_gives_no_names_and_holds_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
