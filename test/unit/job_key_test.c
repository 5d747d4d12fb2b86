#include "recorded.h"

#include "model/job_key.h"

#define FLUX_UID 981
#define FLUX_MANAGER "/user.slice/user-981.slice/user@981.service"
#define USER_MANAGER "/user.slice/user-1500.slice/user@1500.service"
#define STEPD "/system.slice/slurmstepd.scope"
#define POD "0badc0de-1111-2222-3333-444455556666"
#define POD_UNIT "0badc0de_1111_2222_3333_444455556666"

static char *describe(const char *text, uint32_t flux_uid)
{
    GString *said = g_string_new(NULL);
    struct job_key key;

    job_key_from_cgroups(text, flux_uid, &key);
    assert_true(g_utf8_validate(key.id, -1, NULL));
    g_string_printf(said, "%s %s", job_kind_name(key.kind), key.id);
    if (key.uid != UID_UNKNOWN)
        g_string_append_printf(said, " uid=%u", key.uid);
    if (*key.step)
        g_string_append_printf(said, " step=%s", key.step);
    if (*key.alias)
        g_string_append_printf(said, " alias=%s", key.alias);
    return g_strchomp(g_string_free(said, false));
}

static void assert_text(const char *text, const char *expected)
{
    g_autofree char *said = describe(text, FLUX_UID);

    if (strcmp(said, expected) != 0)
        fail_msg("%s gives “%s”, not “%s”", text, said, expected);
}

static const struct example {
    const char *path, *job;
} jobs[] = {
    { "/slurm/uid_1500/job_77", "slurm 77 uid=1500" },
    { "/slurm_n01/uid_0/job_77/step_extern/task_0", "slurm 77 uid=0 step=extern" },
    { STEPD "/job_77/step_batch/user/task_special", "slurm 77 step=batch" },
    { STEPD "/job_77/step_3+1/slurm", "slurm 77 step=3+1" },
    { STEPD "/job_77/step_3x", "slurm 77" },
    { "/hpc.slice/hpc-batch.slice/n_1_slurmstepd.scope/job_8/step_0", "slurm 8 step=0" },
    { STEPD "/s0123456789ABZ/step_interactive/user", "slurm s0123456789ABZ step=interactive" },
    { "/pbs_jobs.service/jobid/52.head.example", "pbs 52.head.example" },
    { "/site.service/jobid/52.head.orphan", "pbs 52.head" },
    { "/pbs_jobs.service/jobid/52.orphan", "pbs 52" },
    { "/pbs_jobs.service/jobid/52[7].head", "pbs 52[7].head alias=52_7" },
    { "/pbs_jobs.service/jobs/52.1/1", "pbs 52" },
    { "/pbspro/52.head", "pbs 52.head" },
    { "/pbspro.slice/pbspro-52\\x5b7\\x5d.head\\x2d1.slice", "pbs 52[7].head-1 alias=52_7" },
    { "/lsf/main/job.640.1234.1700000000", "lsf 640" },
    { "/lsf/main/job.640[12].1234.1700000000/leaf", "lsf 640[12] alias=640_12" },
    { FLUX_MANAGER "/app.slice/imp-shell-3-f2Abc9.service", "flux f2Abc9" },
    { FLUX_MANAGER "/shell-0-f2Abc9.service", "flux f2Abc9" },
    { "/kubepods/pod" POD "/c0ffee", "kubernetes " POD },
    { "/kubepods/besteffort/pod0123456789abcdef0123456789abcdef",
      "kubernetes 0123456789abcdef0123456789abcdef" },
    { "/kubepods.slice/kubepods-pod" POD_UNIT ".slice/crio-c0ffee.scope", "kubernetes " POD },
    { "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" POD_UNIT ".slice",
      "kubernetes " POD },
    { "/system.slice/containerd.service/kubepods-burstable-pod" POD_UNIT
      ".slice:cri-containerd:c0ffee",
      "kubernetes " POD },
    { "/system.slice/chrony.service", "service chrony.service" },
    { "/system.slice/system-getty.slice/getty@tty1.service", "service getty@tty1.service" },
    { "/system.slice/a\\x2db.service/payload", "service a\\x2db.service" },
};

static void test_each_layout_names_its_job(void **state)
{
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++) {
        g_autofree char *v1 = g_strdup_printf("5:pids:/\n4:cpu,cpuacct:%s\n0::/\n", jobs[i].path);
        g_autofree char *exiting = g_strdup_printf("0::%s (deleted)", jobs[i].path);

        assert_text(v1, jobs[i].job);
        assert_text(exiting, jobs[i].job);
    }
}

static void test_near_misses_name_no_job(void **state)
{
    static const char *const texts[] = {
        "",
        "0:/slurm/uid_1/job_2",
        "0::" STEPD "/system",
        "0::" STEPD "/job_77x",
        "0::" STEPD "/job_77\r",
        "0::" STEPD "/job_77777777777777777777777",
        "0::" STEPD "/s0123456789ABU",
        "0::/../.." STEPD "/job_77",
        "0::/docker/c0ffee/slurm/uid_1/job_2",
        "0::/system.slice/docker-c0ffee.scope/system.slice/cron.service",
        "0::/system.slice/caf\xe9.service",
        "0::/pbspro.slice/pbspro-52.slice\\x2fx",
        "0::/user.slice/user-1500.slice/session-4.scope",
        "0::" USER_MANAGER "/app.slice/editor.service",
        "0::" USER_MANAGER "/app.slice/shell-0-f2Abc9.service",
        "0::" USER_MANAGER "/x:/slurm/uid_1/job_2",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_text(texts[i], "none");
}

static void test_flux_needs_its_account(void **state)
{
    g_autofree char *said = describe("0::" FLUX_MANAGER "/shell-0-f2Abc9.service", UID_UNKNOWN);

    assert_string_equal(said, "none");
}

static void assert_wins(const char *winner, const char *loser, const char *expected)
{
    g_autofree char *first = g_strdup_printf("2:freezer:%s\n1:memory:%s\n", winner, loser);
    g_autofree char *last = g_strdup_printf("2:memory:%s\n1:freezer:%s\n", loser, winner);

    assert_text(first, expected);
    assert_text(last, expected);
}

static void test_most_telling_line_wins_in_any_order(void **state)
{
    assert_wins("/lsf/c/job.6.1.1", "/system.slice/lsfd.service", "lsf 6");
    assert_wins("/slurm/uid_5/job_6", "/kubepods/pod" POD, "slurm 6 uid=5");
    assert_wins("/slurm/uid_5/job_6/step_1", "/slurm/uid_5/job_6", "slurm 6 uid=5 step=1");
}

/* A piece of some job's path, or bytes of any kind. */
static void append_forgery(GString *path, GRand *random)
{
    g_auto(GStrv) parts =
        g_strsplit(jobs[g_rand_int_range(random, 0, G_N_ELEMENTS(jobs))].path + 1, "/", -1);
    int first = g_rand_int_range(random, 0, g_strv_length(parts));

    if (g_rand_int_range(random, 0, 4) == 0) {
        g_string_append(path, "/x");
        for (int count = g_rand_int_range(random, 0, 254); count; count--)
            g_string_append_c(path, g_rand_int_range(random, '\n' + 1, 256));
    }
    for (char **part = parts + first; *part; part++)
        g_string_append_printf(path, "/%s", *part);
}

static void test_no_path_below_a_delegated_subtree_yields_another_job(void **state)
{
    static const struct example delegated[] = {
        { USER_MANAGER, "none" },
        { "/machine.slice/libpod-c0ffee.scope", "none" },
        { "/system.slice/notebook.service", "service notebook.service" },
        { "/slurm/uid_9/job_1/step_0", "slurm 1 uid=9 step=0" },
        { STEPD "/job_1/step_0/user", "slurm 1 step=0" },
        { "/pbs_jobs.service/jobid/1.a", "pbs 1.a" },
        { "/pbspro.slice/pbspro-1.a.slice", "pbs 1.a" },
        { "/lsf/main/job.1.1.1", "lsf 1" },
        { FLUX_MANAGER "/app.slice/imp-shell-0-f1.service", "flux f1" },
        { "/kubepods/podffffffffffffffffffffffffffffffff",
          "kubernetes ffffffffffffffffffffffffffffffff" },
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t round = 0; round < 10000; round++) {
        const struct example *subtree = &delegated[round % G_N_ELEMENTS(delegated)];

        g_string_printf(text, "0::%s", subtree->path);
        for (int count = g_rand_int_range(random, 1, 4); count; count--)
            append_forgery(text, random);
        assert_text(text->str, subtree->job);
    }
}

static void test_recorded_nodes(void **state)
{
    static const struct example processes[] = {
        { "ceems/slurm/proc/46231", "slurm 4824887 uid=1000" },
        { "ceems/slurm/proc/46235", "slurm 1320003 step=0" },
        { "cgroup_exporter/slurm-v2/proc/49276", "slurm 4 step=0" },
        { "cgroup_exporter/slurm-v2/proc/43310", "none" },
        { "cgroup_exporter/slurm-v2/proc/67998", "none" },
        { "sonar/slurm-v1/proc/1334", "slurm 748468 uid=7319 step=0" },
        { "sonar/slurm-v1/proc/1335", "slurm 748468 uid=7319 step=0" },
        { "elastic/amzn2/proc/493239", "kubernetes 7a96c459-d529-44ae-9f99-90d3798d6426" },
        { "elastic/amzn2/proc/1", "none" },
        { "elastic/ubuntu1804/proc/3757", "service networkd-dispatcher.service" },
        { "elastic/docker2/proc/2233801", "none" },
        { "kepler/k8s/proc/101", "kubernetes 5a89bcaa-3509-4375-83e1-b9e7a5712123" },
        { "kepler/k8s/proc/102", "kubernetes 7922aa99-d4aa-4885-a953-82976860b23a" },
        { "kepler/k8s/proc/103", "kubernetes 0043435f-1854-4327-b76b-730f681a781d" },
    };

    recorded_or_skip();
    for (size_t i = 0; i < G_N_ELEMENTS(processes); i++) {
        g_autofree char *path = g_build_filename(RECORDED_DIR, processes[i].path, "cgroup", NULL);
        g_autofree char *text = NULL;

        assert_true(g_file_get_contents(path, &text, NULL, NULL));
        assert_text(text, processes[i].job);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_layout_names_its_job),
        cmocka_unit_test(test_near_misses_name_no_job),
        cmocka_unit_test(test_flux_needs_its_account),
        cmocka_unit_test(test_most_telling_line_wins_in_any_order),
        cmocka_unit_test(test_no_path_below_a_delegated_subtree_yields_another_job),
        cmocka_unit_test(test_recorded_nodes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
