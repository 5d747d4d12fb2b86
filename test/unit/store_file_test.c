#include "unit.h"

#include <sys/stat.h>
#include <unistd.h>

#include "store/file.h"
#include "store_rig.h"

static GBytes *contents_of(const char *path)
{
    char *data = NULL;
    size_t size_bytes = 0;

    assert_true(g_file_get_contents(path, &data, &size_bytes, NULL));
    return g_bytes_new_take(data, size_bytes);
}

static void assert_refused_untouched(const char *path, const char *why)
{
    sqlite3 *(*const opens[])(const char *, GError **) = { store_open_to_read,
                                                           store_open_to_write };
    g_autoptr(GBytes) before = contents_of(path);

    for (size_t i = 0; i < G_N_ELEMENTS(opens); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(opens[i](path, &error));
        assert_contains(error->message, path);
        assert_contains(error->message, why);
    }
    g_autoptr(GBytes) after = contents_of(path);

    assert_true(g_bytes_equal(before, after));
}

static void change(const char *path, const char *sql)
{
    g_autoptr(sqlite3) db = NULL;

    sqlite3_open(path, &db);
    assert_true(sql_exec(db, sql, NULL));
}

static void make_store(struct store_rig *rig)
{
    store_rig_start(rig);
    store_rig_write(rig, store_rig_window(rig, 0, 500));
    g_clear_pointer(&rig->writer, writer_free);
}

static void test_foreign_file_is_refused_untouched(void **state)
{
    const struct store_rig *rig = *state;
    static const char *const texts[] = { "x", "some notes\n" };

    change(rig->path, "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)");
    assert_refused_untouched(rig->path, "not a phasor store");
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_true(g_file_set_contents(rig->path, texts[i], -1, NULL));
        assert_refused_untouched(rig->path, "not a phasor store");
    }
}

static void test_newer_store_is_refused_untouched(void **state)
{
    struct store_rig *rig = *state;

    make_store(rig);
    change(rig->path, "PRAGMA user_version = 999");
    assert_refused_untouched(rig->path, "version 999, from a newer phasor");
}

static void test_truncated_store_is_refused_untouched(void **state)
{
    static const off_t sizes_bytes[] = { 65536, 4096, 200 };
    struct store_rig *rig = *state;

    make_store(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes_bytes); i++) {
        assert_int_equal(truncate(rig->path, sizes_bytes[i]), 0);
        assert_refused_untouched(rig->path, "malformed");
    }
}

static void test_empty_file_can_be_written_but_not_read(void **state)
{
    struct store_rig *rig = *state;

    assert_true(g_file_set_contents(rig->path, "", 0, NULL));
    assert_null(store_open_to_read(rig->path, NULL));
    make_store(rig);
    store_rig_assert_totals(rig);
}

static void test_new_store_is_for_its_owner_alone(void **state)
{
    struct store_rig *rig = *state;
    struct stat status;

    umask(0);
    make_store(rig);
    assert_int_equal(stat(rig->path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void put_back(const char *path, GBytes *contents)
{
    assert_true(g_file_set_contents(path, g_bytes_get_data(contents, NULL),
                                    g_bytes_get_size(contents), NULL));
}

static void test_command_killed_while_writing_leaves_a_readable_file(void **state)
{
    struct store_rig *rig = *state;
    g_autofree char *journal_path = g_strconcat(rig->path, "-journal", NULL);
    sqlite3 *db;

    rig->setup.retention.is_rolling = false;
    make_store(rig);
    db = store_open_to_write(rig->path, NULL);
    assert_true(sql_exec(db, "BEGIN; UPDATE usage SET samples = 0", NULL));
    assert_int_equal(sqlite3_db_cacheflush(db), SQLITE_OK);
    g_autoptr(GBytes) file = contents_of(rig->path);
    g_autoptr(GBytes) journal = contents_of(journal_path);

    sqlite3_close_v2(db);
    put_back(rig->path, file);
    put_back(journal_path, journal);
    store_rig_assert_totals(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_foreign_file_is_refused_untouched),
        STORE_RIG_TEST(test_newer_store_is_refused_untouched),
        STORE_RIG_TEST(test_truncated_store_is_refused_untouched),
        STORE_RIG_TEST(test_empty_file_can_be_written_but_not_read),
        STORE_RIG_TEST(test_new_store_is_for_its_owner_alone),
        STORE_RIG_TEST(test_command_killed_while_writing_leaves_a_readable_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
