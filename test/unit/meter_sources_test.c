/* Which meters are found in a tree, what they show, and which of them are added up. */
#include "recorded.h"

#include <ftw.h>
#include <stdio.h>

#include "collect/clocks.h"
#include "collect/domains.h"
#include "collect/meter_search.h"
#include "model/each.h"
#include "opener/descriptor.h"

#define RAPL "class/powercap/intel-rapl"
#define HWMON "class/hwmon/hwmon"
#define CRAY "cray/pm_counters"
#define PMU "bus/event_source/devices/power"

struct tree {
    char *root;
    struct meter_site site;
    struct meter_search search;
};

static int make_tree(void **state)
{
    struct tree *tree = *state = g_new0(struct tree, 1);

    tree->site.sys_root = tree->root = g_dir_make_tmp("phasor-test-XXXXXX", NULL);
    tree->site.opener = opener_new_local(tree->root);
    meter_search_init(&tree->search, &tree->site);
    return !tree->root;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_tree(void **state)
{
    g_autofree struct tree *tree = *state;
    g_autofree char *root = tree->root;

    meter_search_clear(&tree->search);
    opener_free(tree->site.opener);
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Writes in place each NAME=TEXT of a list that | separates. */
static void put(const struct tree *tree, const char *dir, const char *files)
{
    g_autofree char *whole_dir = g_build_filename(tree->root, dir, NULL);
    g_auto(GStrv) entries = g_strsplit(files, "|", -1);

    assert_int_equal(g_mkdir_with_parents(whole_dir, 0700), 0);
    for (char **entry = entries; *entry; entry++) {
        g_auto(GStrv) halves = g_strsplit(*entry, "=", 2);
        g_autofree char *path = g_build_filename(whole_dir, halves[0], NULL);
        g_auto(Descriptor) fd = creat(path, 0600);

        assert_int_equal(write(fd, halves[1], strlen(halves[1])), strlen(halves[1]));
    }
}

static void put_cpu(const struct tree *tree, int cpu, int package, int die)
{
    g_autofree char *dir = g_strdup_printf("devices/system/cpu/cpu%d/topology", cpu);
    g_autofree char *files = g_strdup_printf("physical_package_id=%d|die_id=%d", package, die);

    put(tree, dir, files);
}

static struct meter *meter_at(const struct tree *tree, guint index)
{
    return tree->search.admitted->pdata[index];
}

static void append_domain(GString *text, const struct domain *domain)
{
    g_string_append_printf(text, " %s%s", domain->in_total ? "+" : "", domain->name);
    if (domain->inside)
        g_string_append_printf(text, "<%s", domain->inside->name);
    for (guint i = 0; domain->cpus && i < domain->cpus->len; i++)
        g_string_append_printf(text, "%c%u", i ? ',' : '@',
                               g_array_index(domain->cpus, uint16_t, i));
}

/* Each is [+]NAME[<AROUND][@CPUS]=VALUE, with + for what is in the total, and W after a gauge's. */
static void assert_meters(struct tree *tree, const char *expected)
{
    g_autoptr(GString) found = g_string_new(NULL);

    meter_search_clear(&tree->search);
    meter_search_all(&tree->search, &tree->site);
    EACH_POINTER (struct meter, meter, tree->search.admitted) {
        struct meter_reading reading = { 0 };

        assert_int_equal(meter->source->read(meter, &reading), 0);
        append_domain(found, &meter->domain);
        g_string_append_printf(found, "=%.15g%s", (double)reading.value / UJ_PER_J,
                               meter->domain.is_gauge ? "W" : "");
    }
    assert_string_equal(g_strchug(found->str), expected);
}

static void test_total_is_packages_and_memory_with_their_cpus(void **state)
{
    put(*state, RAPL ":0", "name=psys\n|energy_uj=1000000\n");
    put(*state, RAPL ":b", "name=package-1\n|energy_uj=2000000\n");
    put(*state, RAPL ":b:0", "name=core\n|energy_uj=3000000\n");
    put(*state, RAPL ":b:1", "name=dram\n|energy_uj=4000000\n");
    put(*state, "class/powercap/dtpm:0", "name=soc\n");
    for (int cpu = 8; cpu < 12; cpu++)
        put_cpu(*state, cpu, cpu % 2, 0);
    assert_meters(*state, "psys=1 +package-1@9,11=2 package-1/core<package-1@9,11=3 "
                          "+package-1/dram@9,11=4");
}

static void test_second_interface_adds_only_new_domains(void **state)
{
    put(*state, RAPL "-mmio:0", "name=package-0|energy_uj=1000000");
    put(*state, RAPL "-mmio:0:0", "name=dram|energy_uj=2000000");
    put(*state, RAPL ":0", "name=package-0-die-0|energy_uj=3000000");
    put(*state, RAPL ":1", "name=package-0-die-1|energy_uj=4000000");
    put_cpu(*state, 0, 0, 0);
    put_cpu(*state, 1, 0, 1);
    assert_meters(*state, "+package-0-die-0@0=3 +package-0-die-1@1=4 +package-0/dram@0,1=2");
}

static void test_amd_socket_counts_once_whichever_drivers_offer_it(void **state)
{
    put(*state, HWMON "9", "name=amd_hsmp_hwmon|power1_input=90000000|power1_cap=1");
    put(*state, HWMON "10", "name=amd_hsmp_hwmon|power1_input=80000000");
    assert_meters(*state, "+package-0=90W +package-1=80W");
    put(*state, HWMON "2",
        "name=amd_energy|energy1_input=5|energy1_label=Ecore000|"
        "energy2_input=7000000|energy2_label=Esocket1");
    put(*state, RAPL ":0", "name=package-0|energy_uj=3000000");
    assert_meters(*state, "+package-0=3 +package-1=7");
}

static void test_grace_sums_sockets_unless_it_has_modules(void **state)
{
    put(*state, HWMON "1/device",
        "name=power_meter|power1_oem_info=Grace Power Socket 1\n|"
        "power1_average=70000000|power1_average_interval=50");
    put(*state, HWMON "2/device",
        "name=power_meter|power1_oem_info=CPU Power Socket 1|power1_average=40000000");
    put_cpu(*state, 0, 36, 0);
    put_cpu(*state, 1, 2364, 0);
    assert_meters(*state, "+package-1@1=70W package-1/cpu<package-1@1=40W");
    assert_int_equal(meter_at(*state, 0)->update_ns, 50 * NS_PER_MS);
    put(*state, HWMON "3/device",
        "name=power_meter|power1_oem_info=Module Power Socket 1|power1_average=300000000");
    assert_meters(*state,
                  "package-1<module-1@1=70W package-1/cpu<package-1@1=40W +module-1@1=300W");
}

static void test_unknown_channels_are_kept_apart_and_never_summed(void **state)
{
    put(*state, HWMON "0/device", "name=power_meter|power1_average=250000000");
    put(*state, HWMON "1", "name=card|power1_input=1000000|power1_label=PPT");
    put(*state, HWMON "2",
        "name=card|power1_input=2000000|power1_label=PPT|"
        "power2_input=3000000|power2_label=PPT|power3_input=1|power3_enable=0");
    assert_meters(*state, "hwmon/power_meter/power1=250W hwmon/card/PPT=1W hwmon/card.1/PPT=2W "
                          "hwmon/card.1/PPT.power2=3W");
}

static void test_cray_node_is_the_total_and_contains_the_rest(void **state)
{
    put(*state, CRAY,
        "energy=900 J\n|power=9 W\n|cpu_energy=200 J 17 us\n|memory_power=40 W\n|"
        "accel1_energy=300 J\n|power_cap=0 W\n");
    put(*state, RAPL ":0", "name=package-0|energy_uj=3000000");
    put(*state, RAPL ":0:0", "name=dram|energy_uj=1000000");
    assert_meters(*state, "package-0<node/cpu=3 package-0/dram<node/memory=1 gpu-1<node=300 "
                          "node/cpu<node=200 +node=900 node/memory<node=40W");
    assert_int_equal(meter_at(*state, 2)->domain.gpu, 1);
}

static void test_cray_tells_its_time_its_restarts_and_when_it_is_stale(void **state)
{
    g_autofree char *stamped =
        g_strdup_printf("energy=6 J %" G_GINT64_FORMAT " us\n|startup=8\n", g_get_real_time());
    struct meter_reading reading = { 0 };

    put(*state, CRAY, "energy=5 J 17 us\n|freshness=3\n|startup=7\n");
    assert_meters(*state, "+node=5");
    struct meter *meter = meter_at(*state, 0);

    meter->update_ns = 1;
    g_usleep(1000);
    assert_int_equal(meter->source->read(meter, &reading), 0);
    assert_true(reading.is_stale && !reading.time_ns && reading.life == 7);
    meter->update_ns = 3600 * NS_PER_S;
    put(*state, CRAY, stamped);
    assert_int_equal(meter->source->read(meter, &reading), 0);
    assert_true(!reading.is_stale && reading.time_ns && reading.life == 8);
}

static void test_pmu_has_a_meter_for_each_of_its_cpus_and_one_platform(void **state)
{
    struct tree *tree = *state;
    g_autoptr(GString) found = g_string_new(NULL);

    put(tree, PMU, "type=23\n|cpumask=0-1,4\n");
    put(tree, PMU "/events",
        "energy-pkg=event=0x02\n|energy-pkg.scale=2.3283064365386963e-10\n|"
        "energy-psys=event=0x05\n|energy-psys.scale=1e-9\n");
    put_cpu(tree, 0, 1, 0);
    put_cpu(tree, 1, 1, 1);
    put_cpu(tree, 4, 0, 0);
    g_autoptr(GPtrArray) offers = meter_source_find(meter_sources[0], &tree->site);

    EACH_POINTER (struct meter, meter, offers)
        g_string_append_printf(found, " %s@%u", meter->domain.name, meter->index);
    assert_string_equal(found->str, " package-1-die-0@0 psys@0 package-1-die-1@1 package-0@4");
    assert_near(((struct meter *)offers->pdata[0])->range_uj, 0x1p32 * UJ_PER_J, 2);
}

static void test_late_meter_joins_the_total_only_if_it_overlaps_nothing_in_it(void **state)
{
    struct tree *tree = *state;
    g_autoptr(GPtrArray) meters = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) found = g_string_new(NULL);
    const char *const names[] = { "module-0", "module-1", "gpu-0", "gpu-3", "node", "package-2" };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        meter_offer(meters, names[i], "");
        if (i >= 3)
            domains_relate(meters, i > 3 ? i : 0, &tree->site);
    }
    EACH_POINTER (struct meter, meter, meters)
        append_domain(found, &meter->domain);
    assert_string_equal(found->str,
                        " +module-0 +module-1 gpu-0<module-0 gpu-3<module-1 node +package-2<node");
}

static void test_half_written_file_is_no_reading(void **state)
{
    static const char *const texts[] = { "", "12", "-1\n", "1e3\n", "99999999999999999999\n" };
    struct meter_reading reading;

    put(*state, RAPL ":0", "name=package-0|energy_uj=1000000\n|max_energy_range_uj=-1\n");
    assert_meters(*state, "+package-0=1");
    struct meter *meter = meter_at(*state, 0);

    assert_int_equal(meter->range_uj, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *file = g_strconcat("energy_uj=", texts[i], NULL);

        put(*state, RAPL ":0", file);
        assert_true(meter->source->read(meter, &reading) < 0);
    }
}

static void assert_recorded(struct tree *tree, const char *name, const char *expected)
{
    g_autofree char *root = g_build_filename(RECORDED_DIR, name, "sys", NULL);

    tree->site.sys_root = root;
    assert_meters(tree, expected);
}

static void test_recorded_nodes(void **state)
{
    recorded_or_skip();
    assert_recorded(*state, "ceems/rapl-2socket",
                    "+package-0=258218.293244 +package-0/dram=24468.409791 "
                    "+package-1=130570.505826 +package-1/dram=64930.394974");
    assert_int_equal(meter_at(*state, 0)->range_uj, 262143328850);
    assert_int_equal(meter_at(*state, 3)->range_uj, 65712999613);
    assert_recorded(*state, "node_exporter/desktop",
                    "+package-0=240422.366267 package-0/core<package-0=118821.284256");
    assert_recorded(*state, "kepler/rapl-mmio",
                    "+package-0=240422.366267 package-0/core<package-0=118821.284256 "
                    "+package-10=240422.366267");
    assert_recorded(*state, "ceems/cray",
                    "gpu-0<node=208970342 gpu-1<node=268461017 gpu-2<node=271696890 "
                    "gpu-3<node=251713932 node/cpu<node=139431088 +node=1360621494 "
                    "node/memory<node=104283458");
    assert_recorded(*state, "ceems/hwmon", "hwmon/socket/energy1=22323 hwmon/socket/energy2=9509");
    assert_recorded(*state, "kepler/hwmon",
                    "hwmon/amdgpu/GPU=120W hwmon/energy_with_enable/Rail_A=500 "
                    "hwmon/energy_with_enable/Rail_B=200 hwmon/test_power_chip/PSU_Rail_A=45W "
                    "hwmon/test_power_chip/PSU_Rail_B=15W hwmon/power_chip/energy1=300");
}

#define tree_test(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        tree_test(test_total_is_packages_and_memory_with_their_cpus),
        tree_test(test_second_interface_adds_only_new_domains),
        tree_test(test_amd_socket_counts_once_whichever_drivers_offer_it),
        tree_test(test_grace_sums_sockets_unless_it_has_modules),
        tree_test(test_unknown_channels_are_kept_apart_and_never_summed),
        tree_test(test_cray_node_is_the_total_and_contains_the_rest),
        tree_test(test_cray_tells_its_time_its_restarts_and_when_it_is_stale),
        tree_test(test_pmu_has_a_meter_for_each_of_its_cpus_and_one_platform),
        tree_test(test_late_meter_joins_the_total_only_if_it_overlaps_nothing_in_it),
        tree_test(test_half_written_file_is_no_reading),
        tree_test(test_recorded_nodes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
