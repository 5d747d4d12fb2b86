/* Groups of events: the built-in ones for each CPU, a site's file, and PMUs in a made-up sysfs. */
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/event_choice.h"
#include "collect/event_names.h"
#include "collect/uncore.h"
#include "model/each.h"
#include "model/formula.h"
#include "query/views.h"

static char *root;

static void put(const char *pmu, const char *file, const char *text)
{
    g_autofree char *path = g_build_filename(root, "bus/event_source/devices", pmu, file, NULL);
    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    g_mkdir_with_parents(dir, 0700);
    assert_true(g_file_set_contents(path, line, -1, NULL));
}

static void put_pmu(const char *pmu, const char *type, const char *cpumask, const char *event_bits)
{
    put(pmu, "type", type);
    put(pmu, "format/event", event_bits);
    put(pmu, "format/umask", "config:8-15");
    if (cpumask)
        put(pmu, "cpumask", cpumask);
}

/* The formats and events are as the kernel's drivers have them. */
static int make_tree(void **state)
{
    root = g_dir_make_tmp("phasor-groups-XXXXXX", NULL);
    put_pmu("cpu", "4", NULL, "config:0-7,32-35");
    put("cpu", "format/inv", "config:23");
    put("cpu", "format/ldlat", "config1:0-15");
    put("cpu", "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
    put("cpu", "events/open-ended", "event=0x1,umask=?");
    for (const char *const *imc = (const char *[]){ "uncore_imc_0", "uncore_imc_10", NULL }; *imc;
         imc++) {
        put_pmu(*imc, *imc + strlen("uncore_imc_"), "0,28", "config:0-7");
        put(*imc, "events/cas_count_read", "event=0x04,umask=0x03");
        put(*imc, "events/cas_count_read.scale", "6.103515625e-5");
        put(*imc, "events/cas_count_read.unit", "MiB");
        put(*imc, "events/cas_count_write", "event=0x04,umask=0x0c");
        put(*imc, "events/cas_count_write.scale", "6.103515625e-5");
        put(*imc, "events/cas_count_write.unit", "MiB");
    }
    put_pmu("uncore_imc_free_running_0", "20", "0", "config:0-7");
    put_pmu("amd_df", "21", "0-1", "config:0-7,32-35,59-60");
    put_pmu("amd_umc_0", "22", "0", "config:0-7");
    put("amd_umc_0", "format/rdwrmask", "config:8-9");
    put_pmu("nvidia_scf_pmu_0", "23", "0", "config:0-32");
    put("nvidia_scf_pmu_0", "events/cmem_rd_data", "event=0x1a5");
    put("nvidia_scf_pmu_0", "events/cmem_wr_total_bytes", "event=0x1db");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_tree(void **state)
{
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Returns the error, or "". */
static const char *choose(struct event_choice *choice, const char *cpu, const char *site,
                          const char *list)
{
    g_autofree char *path = g_build_filename(root, "site.conf", NULL);
    g_autoptr(GError) error = NULL;

    assert_true(g_file_set_contents(path, site, -1, NULL));
    g_autoptr(GArray) groups = group_file_load(path, cpu, &error);

    event_choice_clear(choice);
    if (groups)
        event_choice_make(choice, groups, root, list, &error);
    return g_intern_string(error ? error->message : "");
}

/* As NAME=CONFIG for each counter. */
static void assert_counters(const char *cpu, const char *site, const char *list,
                            const char *expected)
{
    g_auto(EventChoice) choice = { 0 };
    g_autoptr(GString) text = g_string_new(NULL);

    assert_string_equal(choose(&choice, cpu, site, list), "");
    EACH (struct event_spec, spec, choice.counters)
        g_string_append_printf(text, "%s=%lx ", spec->name, spec->config);
    assert_string_equal(g_strchomp(text->str), expected);
}

static void assert_refused(const char *site, const char *list, const char *message)
{
    g_auto(EventChoice) choice = { 0 };
    const char *error = choose(&choice, "GenuineIntel-6-55", site, list);

    assert_true(g_utf8_validate(error, -1, NULL));
    assert_contains(error, message);
}

static void test_cpu_is_named_from_cpuinfo(void **state)
{
    g_autofree char *intel =
        group_file_cpu_of("processor\t: 0\nvendor_id\t: GenuineIntel\n"
                          "cpu family\t: 6\nmodel\t\t: 143\nmodel name\t: X\n");
    g_autofree char *arm = group_file_cpu_of("CPU implementer\t: 0x46\nCPU part\t: 0x001\n");

    assert_string_equal(intel, "GenuineIntel-6-8F");
    assert_string_equal(arm, "arm-46-001");
}

static void test_names_of_sysfs_need_no_libpfm4(void **state)
{
    assert_counters("", "", "MEM-LOADS:u,mem-loads:u", "MEM-LOADS:u=1cd");
    assert_counters("", "", "cpu/event=0x1c2, umask=3,inv/k,cs",
                    "cpu/event=0x1c2,umask=3,inv/:k=1008003c2 context-switches=3");
    assert_counters("", "", "cpu/open-ended,umask=2,name=Mine/,cpu/config=0x201/", "Mine=201");
    assert_refused("", "mem-lods", "did you mean “mem-loads”?");
    assert_refused("", "flop", "did you mean “flops”?");
    assert_refused("", "cpu/evnt=1/", "unknown field “evnt”; did you mean “event”?");
    assert_refused("", "cpu/event=0x1000/", "event has only 12 bits");
    assert_refused("", "cpu/open-ended/", "umask needs a number");
    assert_refused("", "cpu/event=1", "write it as PMU/EVENT/");
    assert_refused("", "cpu/event=1,name=pid/", "`usage` has a column pid already");
    assert_refused("", "gpu/event=1/", "“gpu/event=1/”: no such PMU");
    assert_refused("", "uncore_imc/cas_count_read/", "cannot be sampled");
}

static void test_groups_mix_with_events(void **state)
{
    assert_counters("", "", "instructions, IPC ,faults,ipc",
                    "instructions=1 cycles=0 page-faults=2");
    assert_counters("", "", "ipc:u", "cycles:u=0 instructions:u=1");
    assert_counters("AuthenticAMD-26-11", "", "flops,r0f03", "fp_ops=f03");
    assert_counters("arm-41-d4f", "", "branch", "branches_retired=21 branch_misses_retired=22");
    g_auto(EventChoice) choice = { 0 };

    choose(&choice, "", "[a]\nevent x = cpu/event=1/@2e9", "a");
    assert_near(g_array_index(choice.counters, struct event_spec, 0).busy_hz, 2e9, 0);
    assert_refused("", "memory:u", "cannot tell :u apart");
}

static void test_every_server_has_its_groups_with_declared_columns(void **state)
{
    static const char *const cpus[] = {
        "GenuineIntel-6-55",  "GenuineIntel-6-6A",  "GenuineIntel-6-8F",  "GenuineIntel-6-CF",
        "GenuineIntel-6-AD",  "GenuineIntel-6-AF",  "AuthenticAMD-23-31", "AuthenticAMD-25-01",
        "AuthenticAMD-25-11", "AuthenticAMD-26-02", "arm-41-d4f",         "arm-46-001",
    };
    g_auto(EventChoice) choice = { 0 };

    for (size_t i = 0; i < G_N_ELEMENTS(cpus); i++) {
        assert_string_equal(choose(&choice, cpus[i], "", "ipc,branch,cache,flops,memory"), "");
        assert_true(choice.formulas->len >= 6);
        EACH (struct formula, formula, choice.formulas) {
            size_t at = 0;

            while (!g_str_equal(view_usage.measures[at].name, formula->column))
                assert_true(++at < view_usage.measure_count);
        }
    }
    assert_contains(choose(&choice, "arm-41-d0c", "", "flops"), "not defined for this CPU");
    assert_contains(choose(&choice, "AuthenticAMD-23-01", "", "flops"), "not defined for this CPU");
}

static void test_memory_is_counted_once_on_each_controller_of_each_socket(void **state)
{
    g_auto(EventChoice) choice = { 0 };
    g_autoptr(GString) text = g_string_new(NULL);

    assert_string_equal(choose(&choice, "GenuineIntel-6-55", "", "memory,memory"), "");
    EACH (struct uncore_event, event, choice.uncore) {
        assert_near(event->count_bytes, 64, 0);
        g_string_append_printf(text, "%c%u/%lx@%d ", "rw"[event->way], event -> spec.type,
                               event->spec.config, event->cpu);
    }
    assert_string_equal(text->str, "r0/304@0 r0/304@28 r10/304@0 r10/304@28 "
                                   "w0/c04@0 w0/c04@28 w10/c04@0 w10/c04@28 ");
    assert_string_equal(choose(&choice, "AuthenticAMD-25-01", "", "memory"), "");
    assert_int_equal(choice.uncore->len, 16);
    assert_int_equal(g_array_index(choice.uncore, struct uncore_event, 15).spec.config,
                     0x1000038c7);
}

static void test_multiplexed_controller_is_scaled_and_a_stopped_one_is_a_gap(void **state)
{
    struct uncore_reading start = { 100, 1000, 500 };
    double count = 0;

    assert_true(uncore_count_between(&start, &(struct uncore_reading){ 130, 2000, 750 }, &count));
    assert_near(count, 120, 0);
    assert_false(uncore_count_between(&start, &(struct uncore_reading){ 100, 2000, 500 }, &count));
    assert_false(uncore_count_between(&start, &(struct uncore_reading){ 5, 2000, 1500 }, &count));
}

static void test_site_adds_and_replaces_groups(void **state)
{
    static const char site[] = "\xef\xbb\xbf[My Group] # ours\r\n\r\n Event  Walks= r0e08\r\n"
                               "COLUMN walk-rate=Walks/Instructions\r\n"
                               "[flops]\ncpus = genuineintel-6-55\nevents = r1\n"
                               "[flops]\ncpus = other\nevents = not_here\n";

    assert_counters("GenuineIntel-6-55", site, "my_group,flops",
                    "walks=e08 instructions=1 r0001=1");
    assert_counters("GenuineIntel-6-AF", site, "flops", "fp_ops=3c8");
}

static void test_errors_in_a_site_file_name_their_line(void **state)
{
    static const char *const cases[][2] = {
        { "events = cs", "site.conf: line 1: a [GROUP] must come first" },
        { "[a]\n\nevnts = cs", "line 3: unknown key “evnts”; did you mean “events”?" },
        { "[a]\n[b]\nevents = cs", "line 1: [a] has no event" },
        { "[cycles]\nevents = cs", "line 1: cycles is the name of an event" },
        { "[a]\ncpus = (\xff", "line 2: cpus is not a regular expression" },
        { "[a]\ncolumn cpu_s = cs", "line 2: `usage` has a column cpu_s already" },
        { "[a]\ncolumn =x = cs", "line 2: unknown key" },
        { "[a]\ncolumn x = cs + faults / cycles", "line 2: put brackets around the left" },
        { "[a]\ncolumn x = cs / 2 * cycles", "line 2: put brackets around the right" },
        { "[a]\nevent x = r1 @ often", "line 2: @ needs events a second" },
        { "[a]\ncolumn x = cs / 0", "line 2: expected a number from" },
        { "[a]\ncolumn x = cs * faults", "line 2: expected the end of a formula" },
        { "[a]\ncolumn x = (cs", "line 2: expected +, - or ) at the end" },
        { "[a]\nevent walks = r1\ncolumn x = wlks",
          "line 3): unknown event “wlks”; did you mean “walks”" },
        { "[a]\nevent loads = r1\n", "two different events are named loads" },
        { "[a]\nread = amd_df/event=1/", "line 1: give both read and write" },
        { "[a]\nread-or-write = amd_df/event=1/", "line 2): the bytes in one count are not known" },
        { "[a]\nread-or-write = 8 * cpu/event=1/", "not on a PMU that counts for a socket" },
        { "[a]\nread-or-write = 8 * amd_df/event=1/", "the group a counts memory traffic already" },
    };
    g_autofree char *huge = g_strnfill(100000, '#');

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], "a,cache,memory", cases[i][1]);
    assert_refused(huge, "", "longer than 64 KB");
}

static void test_any_text_is_a_formula_or_an_error(void **state)
{
    static const char *const parts[] = { "a", "b-c", " ", "+", " - ",  "*",   "/",
                                         "(", ")",   "2", ".", "1e99", "\xff" };
    g_autoptr(GRand) random = g_rand_new_with_seed(5);
    unsigned formulas = 0;

    for (int i = 0; i < 20000; i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GError) error = NULL;

        for (int left = g_rand_int_range(random, 0, 8); left; left--)
            g_string_append(text, parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))]);
        g_autoptr(GArray) terms = formula_parse(text->str, &error);

        assert_true(terms ? terms->len && !error : g_utf8_validate(error->message, -1, NULL));
        formulas += terms != NULL;
    }
    assert_true(formulas > 100);
}

#ifdef __x86_64__
#define FP "FP_ARITH_INST_RETIRED:"
#define INTEL_NAMES                                                                                \
    "MEM_INST_RETIRED:ALL_LOADS,MEM_LOAD_RETIRED:L1_MISS,MEM_LOAD_RETIRED:L2_MISS,"                \
    "MEM_LOAD_RETIRED:L3_MISS," FP "SCALAR_SINGLE+" FP "SCALAR_DOUBLE," FP                         \
    "128B_PACKED_DOUBLE," FP "128B_PACKED_SINGLE+" FP "256B_PACKED_DOUBLE," FP                     \
    "256B_PACKED_SINGLE+" FP "512B_PACKED_DOUBLE," FP "512B_PACKED_SINGLE"
#define L2 "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS:"
#define AMD_NAMES                                                                                  \
    "LS_DISPATCH:LD_DISPATCH:STORE_DISPATCH:LD_ST_DISPATCH," L2                                    \
    "LS_RD_BLK_C_S:LS_RD_BLK_L_HIT_X:LS_RD_BLK_L_HIT_S:LS_RD_BLK_X:LS_RD_BLK_C," L2                \
    "LS_RD_BLK_C,RETIRED_SSE_AVX_FLOPS:ADD_SUB_FLOPS:MULT_FLOPS:DIV_FLOPS:MAC_FLOPS"

/* Each names the events of the list, in order; + joins unit masks. */
static const struct model {
    const char *pmu, *cpu, *list, *names;
} models[] = {
    { "skx", "GenuineIntel-6-55", "cache,flops", INTEL_NAMES },
    { "icx", "GenuineIntel-6-6A", "cache,flops", INTEL_NAMES },
    { "spr", "GenuineIntel-6-8F", "cache,flops", INTEL_NAMES },
    { "amd64_fam17h_zen2", "AuthenticAMD-23-31", "cache,flops", AMD_NAMES },
    { "amd64_fam19h_zen3", "AuthenticAMD-25-01", "cache,flops", AMD_NAMES },
    { "amd64_fam19h_zen4", "AuthenticAMD-25-11", "cache,flops", AMD_NAMES },
};
#else
#define ARM_NAMES "L1D_CACHE,L1D_CACHE_REFILL,L2D_CACHE,L2D_CACHE_REFILL"

static const struct model {
    const char *pmu, *cpu, *list, *names;
} models[] = {
    { "arm_n1", "arm-41-d0c", "cache", ARM_NAMES },
    { "arm_n2", "arm-41-d49", "cache", ARM_NAMES },
};
#endif

static bool agrees_with_libpfm4(const struct model *model, const GArray *counters)
{
    g_auto(GStrv) events = g_strsplit(model->names, ",", -1);
    bool agrees = g_strv_length(events) == counters->len;

    for (guint i = 0; agrees && i < counters->len; i++) {
        g_auto(GStrv) names = g_strsplit(events[i], "+", -1);
        uint64_t config = 0;

        for (char **name = names; *name; name++) {
            struct event_spec spec = { 0 };

            event_names_resolve(root, *name, NULL, &spec, NULL);
            config |= spec.config & 0xffff;
        }
        agrees = config == g_array_index(counters, struct event_spec, i).config;
        if (!agrees)
            fprintf(stderr, "%s has %s as %lx\n", model->pmu, events[i], config);
    }
    return agrees;
}

/* libpfm4 never forgets a CPU, so each has a process of its own, and this test comes first. */
static void test_codes_agree_with_libpfm4(void **state)
{
    g_auto(EventChoice) choice = { 0 };

    for (const struct model *model = models; model < models + G_N_ELEMENTS(models); model++) {
        int status = -1;

        assert_string_equal(choose(&choice, model->cpu, "", model->list), "");
        pid_t child = fork();

        if (child == 0) {
            g_setenv("LIBPFM_FORCE_PMU", model->pmu, true);
            _exit(!agrees_with_libpfm4(model, choice.counters));
        }
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_codes_agree_with_libpfm4),
        cmocka_unit_test(test_cpu_is_named_from_cpuinfo),
        cmocka_unit_test(test_names_of_sysfs_need_no_libpfm4),
        cmocka_unit_test(test_groups_mix_with_events),
        cmocka_unit_test(test_every_server_has_its_groups_with_declared_columns),
        cmocka_unit_test(test_memory_is_counted_once_on_each_controller_of_each_socket),
        cmocka_unit_test(test_multiplexed_controller_is_scaled_and_a_stopped_one_is_a_gap),
        cmocka_unit_test(test_site_adds_and_replaces_groups),
        cmocka_unit_test(test_errors_in_a_site_file_name_their_line),
        cmocka_unit_test(test_any_text_is_a_formula_or_an_error),
    };

    /* So that suggestions do not depend on the machine's own CPU. */
    g_setenv("LIBPFM_FORCE_PMU", "perf", true);
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
