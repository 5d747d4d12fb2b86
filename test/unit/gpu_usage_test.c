/* Scripted GPUs, through attribution and the store to the answers. */
#include "unit.h"

#include "attribute/gpu_energy.h"
#include "model/each.h"
#include "model/units.h"
#include "store/file.h"
#include "store_rig.h"

#define ALICE 4001
#define BOB 4002
#define IDLE_W 50

static const struct domain *const gpus[] = {
    &(struct domain){ .name = "gpu-0", .in_total = true, .gpu = 0 },
    &(struct domain){ .name = "gpu-1", .in_total = true, .gpu = 1 },
    &(struct domain){ .name = "gpu-2", .gpu = 2 },
};

/* Processes 1 and 2 are Alice's job a, and 3 is Bob's job b. */
struct bench {
    struct store_rig *rig;
    struct gpu_energy *energy;
    struct batch batch;
    int64_t seconds;
    sqlite3 *db;
};

#define CLIENTS(...)                                                                               \
    (struct gpu_client[])                                                                          \
    {                                                                                              \
        __VA_ARGS__,                                                                               \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }
static const struct gpu_client vacant[1];

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);

    store_rig_new((void **)&bench->rig);
    store_rig_start(bench->rig);
    bench->energy = gpu_energy_new();
    batch_init(&bench->batch);
    for (int id = 1; id <= 3; id++) {
        struct job_row job = { 1 + id / 3, JOB_SLURM, 0, ALICE + id / 3, T0 * NS_PER_S };
        struct process_row process = { id, job.id, id, job.uid, RANK_NONE, false, job.start_ns };

        *job.name = 'a' + id / 3;
        g_array_append_val(bench->batch.window->jobs, job);
        g_array_append_val(bench->batch.window->processes, process);
    }
    bench->db = store_open_to_read(bench->rig->path, NULL);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct bench *bench = *state;

    sqlite3_close(bench->db);
    batch_clear(&bench->batch);
    gpu_energy_free(bench->energy);
    return store_rig_free((void **)&bench->rig);
}

static void meter(struct bench *bench, int gpu, double power_w)
{
    struct meter_step step = { .domain = gpus[gpu],
                               .end_ns = NS_PER_S,
                               .energy_uj = power_w * UJ_PER_J };

    g_array_append_val(bench->batch.meter_steps, step);
}

/* One second of one GPU. The clients end with a pid of 0. */
static void run(struct bench *bench, int gpu, double power_w, const struct gpu_client *clients)
{
    struct gpu_report report = { gpu, NS_PER_S,
                                 .clients = g_array_new(FALSE, FALSE, sizeof *clients) };

    for (; clients->pid; clients++) {
        g_array_append_val(report.clients, *clients);
        report.is_even |= clients->busy_share == GPU_UNKNOWN;
    }
    g_array_append_val(bench->batch.gpu_reports, report);
    meter(bench, gpu, power_w);
}

static void close_second(struct bench *bench)
{
    struct window *window = bench->batch.window;

    window->time_s = T0 + bench->seconds++;
    window->span_ns = NS_PER_S;
    gpu_energy_split(bench->energy, &bench->batch);
    store_rig_write(bench->rig, g_steal_pointer(&bench->batch.window));
    batch_reset(&bench->batch);
}

static void rest(struct bench *bench)
{
    for (int gpu = 0; gpu < 3; gpu++)
        run(bench, gpu, IDLE_W, vacant);
    close_second(bench);
}

static void share_two_gpus(struct bench *bench)
{
    rest(bench);
    for (int i = 0; i < 10; i++) {
        run(bench, 0, IDLE_W + 90.3,
            CLIENTS({ 1, 1, 0.2, 100 }, { 2, 2, 0.3, 200 }, { 3, 3, 0.4, 400 }));
        run(bench, 1, IDLE_W + 200, CLIENTS({ 1, 1, 1, i == 4 ? 5000 : 1000 }));
        close_second(bench);
    }
}

static void assert_shared(struct bench *bench)
{
    assert_rows(bench->db, ADMINISTRATOR, "usage by=job,gpu sort=gpu_mem_bytes",
                "job,gpu,gpu_util,gpu_mem_bytes;a,0,0.5,300;b,0,0.4,400;a,1,1.0,5000;");
    assert_rows(bench->db, ADMINISTRATOR, "usage gpu=0", "gpu_util,gpu_mem_bytes;0.9,700;");
    assert_rows(bench->db, ADMINISTRATOR, "jobs sort=job",
                "job,gpu_util,gpu_mem_bytes;a,0.75,5300;b,0.4,400;");
    assert_near(store_rig_ask(bench->rig, ALICE, "usage", "energy_j"), 502 + 2000, 0.001);
    assert_near(store_rig_ask(bench->rig, ALICE, "jobs", "energy_j"), 502 + 2000, 0.001);
    assert_near(store_rig_ask(bench->rig, BOB, "usage", "gpu_energy_j"), 401, 0.001);
    assert_near(store_rig_ask(bench->rig, BOB, "usage", "energy_with_idle_j"),
                401 + 10 * IDLE_W / 3.0, 0.001);
    assert_rows(bench->db, BOB, "usage by=pid,gpu", "pid,gpu;3,0;");
}

static void test_jobs_get_their_share_in_every_tier_and_see_no_other(void **state)
{
    struct bench *bench = *state;

    share_two_gpus(bench);
    assert_shared(bench);
    for (int64_t later_s = 600; later_s < 30 * 86400; later_s *= 6) {
        bench->seconds = later_s;
        close_second(bench);
        assert_shared(bench);
    }
    assert_int_equal(store_rig_integer(bench->rig, "SELECT min(step_s) FROM gpu_usage"), 3600);
}

static void test_totals_agree_by_every_dimension(void **state)
{
    static const char *const by[] = { "gpu",   "phase",        "function", "line",        "cpu",
                                      "state", "pid,function", "thread",   "time step=5s" };
    struct bench *bench = *state;

    share_two_gpus(bench);
    bench->rig->last_process = 3;
    store_rig_write(bench->rig, store_rig_window(bench->rig, 19, 8));
    for (size_t i = 0; i < G_N_ELEMENTS(by); i++) {
        g_autofree char *words = g_strconcat("usage by=", by[i], NULL);

        assert_near(store_rig_ask(bench->rig, ADMINISTRATOR, words, "energy_j"), 2903 + 8, 0.001);
    }
    assert_near(store_rig_ask(bench->rig, ADMINISTRATOR, "energy", "attributed_j"), 2903 + 8,
                0.001);
    assert_rows(bench->db, ADMINISTRATOR, "usage phase=inner", "gpu_energy_j,energy_j;,2.0;");
    assert_rows(bench->db, ADMINISTRATOR, "usage cpu=0", "gpu_energy_j;;");
    assert_rows(bench->db, ADMINISTRATOR, "usage function=f", "gpu_energy_j;;");
    assert_quality(bench->db, "usage by=phase", "GPU work has no thread");
}

static void test_processes_that_follow_one_another_add_up_neither_use_nor_memory(void **state)
{
    struct bench *bench = *state;

    for (int i = 0; i < 20; i++) {
        run(bench, 0, 100, CLIENTS({ 1 + i / 10, 1 + i / 10, 0.5, 100 }));
        close_second(bench);
    }
    bench->seconds = 9000;
    close_second(bench);
    assert_rows(bench->db, ALICE, "usage", "gpu_util,gpu_mem_bytes,energy_j;0.5,100,2000.0;");
    assert_quality(bench->db, "usage", "idle power was not known");
}

static void test_without_utilisation_shares_are_equal_and_say_so(void **state)
{
    struct bench *bench = *state;

    rest(bench);
    run(bench, 0, IDLE_W + 100, CLIENTS({ 1, 1, GPU_UNKNOWN, 1 }, { 9, 0, GPU_UNKNOWN, 1 }));
    close_second(bench);
    assert_rows(bench->db, ALICE, "usage", "gpu_util,energy_j;,50.0;");
    assert_rows(bench->db, ALICE, "energy domain=gpu-0",
                "attributed_j,idle_j,other_j;50.0,100.0,50.0;");
    assert_quality(bench->db, "usage", "equal share");
}

static void test_a_gpu_inside_another_meter_is_not_added_again(void **state)
{
    struct bench *bench = *state;

    rest(bench);
    run(bench, 2, IDLE_W + 100, CLIENTS({ 1, 1, 1, 1 }));
    close_second(bench);
    assert_rows(bench->db, ALICE, "usage", "gpu_energy_j;100.0;");
    assert_near(store_rig_ask(bench->rig, ALICE, "usage", "energy_j"), 0, 0);
}

static void test_a_gpu_alone_gives_work_on_cpus_no_energy(void **state)
{
    struct bench *bench = *state;
    struct usage_row work = { { 3 }, .samples = 1, .amount = NS_PER_S };

    run(bench, 0, 100, CLIENTS({ 1, 1, 1, 1 }));
    g_array_append_val(bench->batch.window->events, ((struct event_row){ "cpu-clock" }));
    g_array_append_val(bench->batch.window->usage, work);
    close_second(bench);
    assert_rows(bench->db, ADMINISTRATOR, "usage by=pid", "pid,energy_j;3,;1,100.0;");
    assert_rows(bench->db, ADMINISTRATOR, "jobs", "job,energy_j;b,;a,100.0;");
}

static void test_the_error_covers_kernels_that_differ_in_power(void **state)
{
    struct bench *bench = *state;

    /* Alice's draw 300 W and Bob's 200 W, each for half of the time. */
    rest(bench);
    run(bench, 0, IDLE_W + 250, CLIENTS({ 1, 1, 0.5, 1 }, { 3, 3, 0.5, 1 }));
    run(bench, 1, IDLE_W + 250, CLIENTS({ 2, 2, 1, 1 }));
    close_second(bench);
    assert_in_range(store_rig_ask(bench->rig, BOB, "jobs", "energy_error_j"), 25, 50);
    /* Alone on a GPU, only idle power is in doubt. */
    assert_in_range(store_rig_ask(bench->rig, ALICE, "usage gpu=1", "energy_error_j"), 1, 10);
}

static void test_idle_power_ignores_cooling_and_unseen_programs(void **state)
{
    struct bench *bench = *state;

    for (int i = 0; i < 30; i++) {
        run(bench, 0, i % 10 > 5 ? IDLE_W : 300, i % 10 == 1 ? CLIENTS({ 1, 1, 1, 1 }) : vacant);
        close_second(bench);
    }
    run(bench, 0, 400, CLIENTS({ 3, 3, 1, 1 }));
    close_second(bench);
    assert_rows(bench->db, BOB, "usage", "energy_j;350.0;");
}

static void test_energy_goes_to_nobody_once_the_list_of_processes_is_old(void **state)
{
    struct bench *bench = *state;

    rest(bench);
    run(bench, 0, IDLE_W + 10, CLIENTS({ 1, 1, 1, 1 }));
    for (int i = 0; i < 10; i++) {
        close_second(bench);
        meter(bench, 0, IDLE_W + 10);
    }
    assert_rows(bench->db, ALICE, "energy domain=gpu-0",
                "attributed_j,idle_j,other_j;30.0,550.0,70.0;");
}

static void test_nothing_is_lost_to_rounding(void **state)
{
    struct bench *bench = *state;
    GRand *random = bench->rig->random;

    for (int i = 0; i < 500; i++) {
        struct gpu_client clients[6] = { 0 };
        int64_t charged_uj = 0;

        for (int n = i % 50 < 10 ? 0 : g_rand_int_range(random, 0, 6); n--;)
            clients[n] = (struct gpu_client){ 1 + n, n % 4, g_rand_double(random) };
        run(bench, 0, g_rand_double_range(random, 0, 700), clients);
        gpu_energy_split(bench->energy, &bench->batch);
        const struct energy_row *sums = (void *)bench->batch.window->energy->data;

        EACH (struct gpu_row, row, bench->batch.window->gpus)
            charged_uj += row->energy_uj;
        assert_int_equal(charged_uj, sums->attributed_uj);
        assert_true(sums->attributed_uj >= 0 && sums->idle_uj >= 0 && sums->other_uj >= 0);
        assert_int_equal(sums->attributed_uj + sums->idle_uj + sums->other_uj,
                         g_array_index(bench->batch.meter_steps, struct meter_step, 0).energy_uj);
        batch_reset(&bench->batch);
    }
}

static void test_the_size_cap_forgets_a_gpu_row_together_with_its_process(void **state)
{
    struct bench *bench = *state;
    const char *orphans =
        "SELECT count(*) FROM gpu_usage WHERE series NOT IN (SELECT id FROM series)";

    bench->rig->setup.retention.max_bytes = 1;
    store_rig_start(bench->rig);
    for (int hour = 0; hour < 3; hour++) {
        bench->seconds = hour * 3600;
        for (int i = 0; i < 25; i++) {
            run(bench, 0, 100, i < 12 ? CLIENTS({ 1 + hour, 1 + hour, 1, 1 }) : vacant);
            close_second(bench);
            assert_int_equal(store_rig_integer(bench->rig, orphans), 0);
        }
    }
    assert_rows(bench->db, ADMINISTRATOR, "usage by=pid", "pid;3;");
    assert_int_equal(store_rig_integer(bench->rig, "SELECT count(*) FROM series"), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_jobs_get_their_share_in_every_tier_and_see_no_other),
        TEST(test_totals_agree_by_every_dimension),
        TEST(test_processes_that_follow_one_another_add_up_neither_use_nor_memory),
        TEST(test_without_utilisation_shares_are_equal_and_say_so),
        TEST(test_a_gpu_inside_another_meter_is_not_added_again),
        TEST(test_a_gpu_alone_gives_work_on_cpus_no_energy),
        TEST(test_the_error_covers_kernels_that_differ_in_power),
        TEST(test_idle_power_ignores_cooling_and_unseen_programs),
        TEST(test_energy_goes_to_nobody_once_the_list_of_processes_is_old),
        TEST(test_nothing_is_lost_to_rounding),
        TEST(test_the_size_cap_forgets_a_gpu_row_together_with_its_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
