#include "recorded.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/powercap.h"

static int make_root(void **state)
{
    *state = g_dir_make_tmp("phasor-test-XXXXXX", NULL);
    return !*state;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_root(void **state)
{
    g_autofree char *root = *state;

    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *root, const char *zone, const char *attribute, const char *text)
{
    g_autofree char *dir = g_build_filename(root, "class/powercap", zone, NULL);
    g_autofree char *path = g_build_filename(dir, attribute, NULL);

    assert_int_equal(g_mkdir_with_parents(dir, 0700), 0);
    assert_true(text ? g_file_set_contents(path, text, -1, NULL) : !mkdir(path, 0));
}

/* The counter is a folder, which not even root can read. */
static void add_zone(const char *root, const char *zone, const char *name)
{
    put(root, zone, "name", name);
    put(root, zone, "energy_uj", NULL);
}

/* A + marks what is in the total. */
static void assert_domains(const char *root, const char *expected)
{
    g_autoptr(GPtrArray) zones = powercap_find(root, NULL);
    g_autoptr(GString) found = g_string_new(NULL);

    assert_non_null(zones);
    for (guint i = 0; i < zones->len; i++) {
        const struct powercap_zone *zone = zones->pdata[i];

        g_string_append_printf(found, " %s%s", zone->in_total ? "+" : "", zone->domain);
    }
    assert_string_equal(g_strchug(found->str), expected);
}

static void test_total_is_packages_and_memory(void **state)
{
    add_zone(*state, "intel-rapl:0", "psys\n");
    add_zone(*state, "intel-rapl:b", "package-1\n");
    add_zone(*state, "intel-rapl:b:0", "core\n");
    add_zone(*state, "intel-rapl:b:1", "uncore\n");
    add_zone(*state, "intel-rapl:b:2", "dram\n");
    assert_domains(*state, "psys +package-1 package-1/core package-1/uncore +package-1/dram");
}

static void test_second_interface_adds_only_new_domains(void **state)
{
    add_zone(*state, "intel-rapl-mmio:0", "package-0\n");
    add_zone(*state, "intel-rapl-mmio:0:0", "dram\n");
    add_zone(*state, "intel-rapl:0", "package-0-die-0\n");
    add_zone(*state, "intel-rapl:1", "package-0-die-1\n");
    assert_domains(*state, "+package-0-die-0 +package-0-die-1 +package-0/dram");
}

static void test_range_is_zero_unless_stated(void **state)
{
    add_zone(*state, "intel-rapl:0", "package-0\n");
    add_zone(*state, "intel-rapl:1", "package-1\n");
    put(*state, "intel-rapl:0", "max_energy_range_uj", "65532610987\n");
    put(*state, "intel-rapl:1", "max_energy_range_uj", "-1\n");
    g_autoptr(GPtrArray) zones = powercap_find(*state, NULL);

    assert_int_equal(((struct powercap_zone *)zones->pdata[0])->range_uj, 65532610987);
    assert_int_equal(((struct powercap_zone *)zones->pdata[1])->range_uj, 0);
}

static void test_no_meter_has_a_reason(void **state)
{
    g_autoptr(GError) missing = NULL;
    g_autoptr(GError) empty = NULL;

    assert_null(powercap_find(*state, &missing));
    assert_contains(missing->message, "class/powercap does not exist");
    add_zone(*state, "intel-rapl", "a control type\n");
    put(*state, "dtpm:0", "name", "soc\n");
    assert_null(powercap_find(*state, &empty));
    assert_contains(empty->message, "has no zone");
}

static void test_counter_is_read_again_from_its_start(void **state)
{
    g_autoptr(GError) error = NULL;
    int fd = memfd_create("energy_uj", 0);
    uint64_t count_uj;

    assert_false(powercap_read_uj(fd, &count_uj, NULL));
    assert_int_equal(write(fd, "12345678901\n", 12), 12);
    assert_true(powercap_read_uj(fd, &count_uj, NULL));
    assert_int_equal(count_uj, 12345678901);
    assert_int_equal(pwrite(fd, "-", 1, 0), 1);
    assert_false(powercap_read_uj(fd, &count_uj, &error));
    assert_contains(error->message, "-2345678901");
    close(fd);
}

static void assert_recorded(const char *tree, const char *domains, uint64_t expected_uj)
{
    g_autofree char *root = g_build_filename(RECORDED_DIR, tree, "sys", NULL);
    g_autoptr(GPtrArray) zones = powercap_find(root, NULL);
    uint64_t total_uj = 0, count_uj;

    assert_domains(root, domains);
    for (guint i = 0; i < zones->len; i++) {
        const struct powercap_zone *zone = zones->pdata[i];
        g_autofree char *path = g_strdup_printf("%s/class/powercap/%s/energy_uj", root, zone->zone);
        int fd = open(path, O_RDONLY);

        assert_true(powercap_read_uj(fd, &count_uj, NULL));
        total_uj += zone->in_total ? count_uj : 0;
        close(fd);
    }
    assert_int_equal(total_uj, expected_uj);
}

static void test_recorded_nodes(void **state)
{
    recorded_or_skip();
    assert_recorded("ceems/rapl-2socket", "+package-0 +package-0/dram +package-1 +package-1/dram",
                    478187603835);
    assert_recorded("node_exporter/desktop", "+package-0 package-0/core", 240422366267);
    assert_recorded("kepler/rapl-mmio", "+package-0 package-0/core +package-10", 480844732534);
}

#define tree_test(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(test_total_is_packages_and_memory),
        tree_test(test_second_interface_adds_only_new_domains),
        tree_test(test_range_is_zero_unless_stated),
        tree_test(test_no_meter_has_a_reason),
        cmocka_unit_test(test_counter_is_read_again_from_its_start),
        cmocka_unit_test(test_recorded_nodes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
