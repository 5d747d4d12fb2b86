#include "unit.h"

#include <sys/sysmacros.h>

#include "opener/launch.h"
#include "opener/proc_text.h"

#define STAT_TAIL(flags)                                                                           \
    " S 17 18 19 34816 -1 " flags " 90 0 0 0 0 0 0 0 20 0 3 0 987654321012 2592768 224\n"

static const char stat_text[] = "16 (a)" STAT_TAIL("0");
static const char status_text[] = "Name:\tx\\nUid:\\t0\nTgid:\t70\nNgid:\t0\nPid:\t71\nPPid:\t1\n"
                                  "Uid:\t1000\t1000\t1000\t1000\nGid:\t100\t100\t100\t100\n"
                                  "Groups:\t4 27 \nNStgid:\t70\t1\nNSpid:\t71\t2\nFDSize:\t64\n";
static const char maps_line[] =
    "7f00a000-7f00c000 r-xp 00026000 103:0a 4711       /opt/my app/libx.so (deleted)\n";

static void test_stat_is_read_whatever_the_name(void **state)
{
    GRand *random = g_rand_new_with_seed(1);

    for (int round = 0; round < 5000; round++) {
        char name[PROCESS_NAME_BYTES] = "";
        g_autofree char *text = NULL;
        struct proc_stat stat;

        for (int i = g_rand_int_range(random, 0, sizeof name); i-- > 0;)
            name[i] = "() \nZ1\xff"[g_rand_int_range(random, 0, 7)];
        text = g_strdup_printf("16 (%s)" STAT_TAIL("4194304"), name);
        assert_true(proc_parse_stat(text, &stat));
        assert_string_equal(stat.name, name);
        assert_int_equal(stat.parent_pid, 17);
        assert_int_equal(stat.group_pid, 18);
        assert_int_equal(stat.threads, 3);
        assert_int_equal(stat.start_ticks, 987654321012);
        assert_true(stat.has_terminal && !stat.is_kernel && !stat.is_exiting);
    }
    g_rand_free(random);
}

static void test_stat_flags_mark_kernel_threads_and_exits(void **state)
{
    struct proc_stat stat;

    assert_true(proc_parse_stat("9 (kworker/u4:0-events_unbound)" STAT_TAIL("69238880"), &stat));
    assert_true(stat.is_kernel && !stat.is_exiting);
    assert_string_equal(stat.name, "kworker/u4:0-ev");
    assert_true(proc_parse_stat("9 (a)" STAT_TAIL("4194308"), &stat));
    assert_true(stat.is_exiting);
    assert_false(proc_parse_stat("9 (a) S 1 2", &stat));
}

static void test_status_gives_ids_groups_and_the_inner_thread_id(void **state)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(gid_t));
    struct proc_status status;

    assert_true(proc_parse_status(status_text, &status, groups));
    assert_int_equal(status.pid, 70);
    assert_int_equal(status.uid, 1000);
    assert_int_equal(status.gid, 100);
    assert_int_equal(status.inner_tid, 2);
    assert_true(status.is_namespaced && !status.has_mixed_ids);
    assert_int_equal(groups->len, 2);
    assert_int_equal(g_array_index(groups, gid_t, 1), 27);

    assert_true(proc_parse_status("\nTgid:\t7\nPid:\t7\nUid:\t5\t5\t5\t5\nGid:\t5\t5\t42\t5\n",
                                  &status, NULL));
    assert_true(status.has_mixed_ids && !status.is_namespaced);
    assert_int_equal(status.inner_tid, 7);
}

static void test_mapping_keeps_its_path_without_the_deleted_mark(void **state)
{
    g_autofree char *line = g_strdup(maps_line);
    char heap[] = "1000-2000 rw-p 00000000 00:00 0    [heap]\n";
    struct proc_mapping mapping;

    assert_true(proc_parse_mapping(line, &mapping));
    assert_true(mapping.is_executable);
    assert_int_equal(mapping.facts.start, 0x7f00a000);
    assert_int_equal(mapping.facts.end, 0x7f00c000);
    assert_int_equal(mapping.facts.offset_bytes, 0x26000);
    assert_int_equal(mapping.facts.device, makedev(0x103, 0xa));
    assert_int_equal(mapping.facts.inode, 4711);
    assert_string_equal(mapping.facts.path, "/opt/my app/libx.so");

    assert_true(proc_parse_mapping(heap, &mapping));
    assert_false(mapping.is_executable);
    assert_string_equal(mapping.facts.path, "");
}

/* Turns words into terminated strings, as cmdline and environ hold them. */
static char *terminated(const char *words)
{
    return g_strdelimit(g_strconcat(words, " ", NULL), " ", '\0');
}

static enum shell_use use_of(const char *command, bool reads_terminal)
{
    g_autofree char *cmdline = terminated(command);

    return proc_parse_shell_use(cmdline, strlen(command) + 1, reads_terminal);
}

static void test_shell_use_follows_its_arguments(void **state)
{
    assert_int_equal(use_of("-bash", true), SHELL_INTERACTIVE);
    assert_int_equal(use_of("bash --norc -i", false), SHELL_INTERACTIVE);
    assert_int_equal(use_of("bash --rcfile x -o vi", true), SHELL_INTERACTIVE);
    assert_int_equal(use_of("bash", false), SHELL_INLINE);
    assert_int_equal(use_of("bash -s argument", false), SHELL_INLINE);
    assert_int_equal(use_of("bash -eo pipefail -lc true", true), SHELL_INLINE);
    assert_int_equal(use_of("sh -x job.sh -c", true), SHELL_SCRIPT);
    assert_int_equal(use_of("sh -- -c", true), SHELL_SCRIPT);
    assert_int_equal(proc_parse_shell_use("", 0, true), SHELL_UNKNOWN);
}

static void test_step_title_gives_the_job(void **state)
{
    assert_int_equal(proc_parse_step_title("slurmstepd: [4711.batch]"), 4711);
    assert_int_equal(proc_parse_step_title("slurmstepd: [4711.0+1 stepmgr]"), 4711);
    assert_int_equal(proc_parse_step_title("slurmstepd: [4294967297.0]"), 0);
    assert_int_equal(proc_parse_step_title("/usr/sbin/slurmstepd"), 0);
}

/* step is NULL outside a Slurm job. */
static struct process_facts labels_of(const char *name, const char *step, const char *variables)
{
    g_autofree char *environment = terminated(variables);
    struct process_facts facts = { .job.kind = step ? JOB_SLURM : JOB_NONE };

    g_strlcpy(facts.name, name, sizeof facts.name);
    g_strlcpy(facts.job.step, step ?: "", sizeof facts.job.step);
    launch_read_labels(environment, strlen(variables) + 1, &facts);
    return facts;
}

static void test_inner_launcher_gives_the_rank(void **state)
{
    assert_int_equal(labels_of("app", "0", "SLURM_PROCID=3").rank, 3);
    assert_int_equal(labels_of("app", "0", "SLURM_PROCID=3 PMI_RANK=5").rank, 5);
    assert_int_equal(labels_of("app", "0", "PMIX_RANK=1 OMPI_COMM_WORLD_RANK=6").rank, 6);
    assert_int_equal(labels_of("app", "0", "SLURM_PROCID=3 RANK=9 WORLD_SIZE=16").rank, 9);
    assert_int_equal(labels_of("app", "0", "PMIX_RANK=1 RANK=9 TORCHELASTIC_RUN_ID=a").rank, 9);
    assert_int_equal(labels_of("app", "batch", "SLURM_PROCID=0 PMIX_RANK=2").rank, 2);
    assert_int_equal(labels_of("app", NULL, "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=4").rank,
                     4);
}

static void test_batch_shells_and_launchers_are_no_rank(void **state)
{
    assert_int_equal(labels_of("bash", "batch", "SLURM_PROCID=0").rank, RANK_NONE);
    assert_int_equal(labels_of("bash", "interactive", "SLURM_PROCID=0").rank, RANK_NONE);
    assert_int_equal(labels_of("app", NULL, "SLURM_JOB_ID=1 SLURM_PROCID=0").rank, RANK_NONE);
    assert_int_equal(labels_of("orted", "0", "SLURM_PROCID=1").rank, RANK_NONE);
    assert_int_equal(labels_of("hydra_pmi_proxy", "0", "SLURM_PROCID=1").rank, RANK_NONE);
}

static void test_malformed_rank_is_none(void **state)
{
    assert_int_equal(labels_of("app", "0", "RANK=9 XPMI_RANK=1 PMI_RANKS=1").rank, RANK_NONE);
    assert_int_equal(
        labels_of("app", "0", "PMI_RANK=-2 PMIX_RANK=2147483648 PALS_RANKID=1x SLURM_PROCID=").rank,
        RANK_NONE);
}

static void test_job_labels_count_in_allocated_jobs_only(void **state)
{
    const char *variables = "SLURM_JOB_ACCOUNT=chem\xff SLURM_RESTART_COUNT=2 "
                            "SLURM_ARRAY_JOB_ID=4711 SLURM_ARRAY_TASK_ID=3";
    struct process_facts inside = labels_of("app", "0", variables);
    struct process_facts outside = labels_of("app", NULL, variables);

    assert_string_equal(inside.account, "chem\uFFFD");
    assert_string_equal(inside.alias, "4711_3");
    assert_int_equal(inside.attempt, 2);
    assert_true(!*outside.account && !*outside.alias && !outside.attempt);
}

static void test_long_account_is_cut_between_characters(void **state)
{
    g_autoptr(GString) variable = g_string_new("PBS_ACCOUNT=");
    struct process_facts facts;

    for (int i = 0; i < 100; i++)
        g_string_append(variable, "é");
    facts = labels_of("app", "0", variable->str);
    assert_int_equal(strlen(facts.account), 62);
}

static void test_runtimes_are_known_by_their_file_name(void **state)
{
    assert_true(launch_is_runtime("/usr/lib/libmpi.so.40.30.4"));
    assert_true(launch_is_runtime("/site-packages/torch/lib/libgomp-a34b3233.so.1"));
    assert_true(launch_is_runtime("/usr/local/lib/libphasor.so.0"));
    assert_false(launch_is_runtime("/usr/lib/libmpfr.so.6"));
    assert_false(launch_is_runtime("/opt/libmpi.so/libsmartcols.so.1"));
}

/* The sanitizers check the bounds, since each text has an allocation of just its size. */
static void test_damaged_text_is_never_overrun(void **state)
{
    static const char *const samples[] = { stat_text, status_text, maps_line,
                                           "bash -o x --rcfile y -s -- z",
                                           "SLURM_JOB_ACCOUNT=é RANK=1 LOCAL_RANK=2" };
    GRand *random = g_rand_new_with_seed(2);

    for (int round = 0; round < 20000; round++) {
        const char *sample = samples[round % G_N_ELEMENTS(samples)];
        int size_bytes = g_rand_int_range(random, 1, strlen(sample) + 1);
        g_autofree char *text = g_strndup(sample, size_bytes);
        struct process_facts facts = { .job.kind = JOB_SLURM };

        for (int changes = g_rand_int_range(random, 0, 4); changes > 0; changes--)
            text[g_rand_int_range(random, 0, size_bytes)] = g_rand_int(random);
        proc_parse_stat(text, &(struct proc_stat){ 0 });
        proc_parse_status(text, &(struct proc_status){ 0 }, NULL);
        proc_parse_mapping(text, &(struct proc_mapping){ 0 });
        g_strdelimit(text, " ", '\0');
        proc_parse_shell_use(text, size_bytes, true);
        launch_read_labels(text, size_bytes, &facts);
        assert_true(facts.rank >= RANK_NONE && g_utf8_validate(facts.account, -1, NULL));
    }
    g_rand_free(random);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stat_is_read_whatever_the_name),
        cmocka_unit_test(test_stat_flags_mark_kernel_threads_and_exits),
        cmocka_unit_test(test_status_gives_ids_groups_and_the_inner_thread_id),
        cmocka_unit_test(test_mapping_keeps_its_path_without_the_deleted_mark),
        cmocka_unit_test(test_shell_use_follows_its_arguments),
        cmocka_unit_test(test_step_title_gives_the_job),
        cmocka_unit_test(test_inner_launcher_gives_the_rank),
        cmocka_unit_test(test_batch_shells_and_launchers_are_no_rank),
        cmocka_unit_test(test_malformed_rank_is_none),
        cmocka_unit_test(test_job_labels_count_in_allocated_jobs_only),
        cmocka_unit_test(test_long_account_is_cut_between_characters),
        cmocka_unit_test(test_runtimes_are_known_by_their_file_name),
        cmocka_unit_test(test_damaged_text_is_never_overrun),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
