/* Sites, peers and sizes on their way through the quota, the tiers and the views. */
#include "unit.h"

#include "layout.h"
#include "model/units.h"
#include "store/file.h"
#include "store/quota.h"
#include "store_rig.h"

#define RANKS 4
#define SITES 5
#define DAY_S 86400

static struct site *site_at(uint64_t offset_bytes, bool is_located)
{
    struct site *site = site_new(offset_bytes, false);

    site->mapping = mapping_new(&(struct mapping_facts){ .path = "/bin/app" }, 0);
    site->frame = (struct frame){ site->mapping, offset_bytes };
    site->is_located = is_located;
    return site;
}

static struct window *window_with_ranks(int64_t seconds)
{
    struct window *window = store_rig_empty_window(seconds);

    for (int rank = 0; rank < RANKS; rank++)
        g_array_append_val(window->processes,
                           ((struct process_row){ rank + 1, 1, rank + 1, STORE_RIG_UID, rank,
                                                  .start_ns = T0 * NS_PER_S }));
    return window;
}

static void add_send(struct window *window, int rank, struct site *site, int peer, int64_t bytes)
{
    struct phase_total total = { .path = phase_path_new(NULL, "MPI_Send", PHASE_RUNTIME),
                                 .tid = 7,
                                 .site = site->address,
                                 .peer = peer,
                                 .size_class = layout_size_class(bytes),
                                 .calls = 1,
                                 .wall_ns = NS_PER_S,
                                 .bytes = bytes,
                                 .messages = 1 };

    g_array_append_val(window->phases, ((struct phase_row){ rank + 1, total, site_ref(site) }));
}

static void assert_matrix(const struct store_rig *rig, int64_t bytes[RANKS][RANKS])
{
    for (int i = 0; i < RANKS * RANKS; i++) {
        int rank = i / RANKS, peer = i % RANKS;
        g_autofree char *words = g_strdup_printf("traffic rank=%d peer=%d", rank, peer);

        assert_near(store_rig_ask(rig, STORE_RIG_UID, words, "bytes"), bytes[rank][peer], 0);
    }
}

static void test_matrix_and_totals_outlast_the_quota_ageing_and_restarts(void **state)
{
    static const int steps_s[] = { 1, 1, 9, 50, 500, 4000, 30000, DAY_S };
    struct store_rig *rig = *state;
    struct quota *quota = quota_new(RANKS * 2);
    struct site *sites[SITES];
    int64_t bytes[RANKS][RANKS] = { 0 }, calls = 0, seconds = 0;

    for (int i = 0; i < SITES; i++)
        sites[i] = site_at(16 + i, i % 2);
    for (int round = 0; round < 40; round++) {
        seconds += steps_s[g_rand_int_range(rig->random, 0, G_N_ELEMENTS(steps_s))];
        struct window *window = window_with_ranks(seconds);

        for (int i = 0; i < 60; i++, calls++) {
            int rank = g_rand_int_range(rig->random, 0, RANKS);
            int peer = g_rand_int_range(rig->random, 0, RANKS);
            int64_t size_bytes = g_rand_int(rig->random) >> g_rand_int_range(rig->random, 8, 32);

            add_send(window, rank, sites[i % SITES], peer, size_bytes);
            bytes[rank][peer] += size_bytes;
        }
        if (round % 13 == 0)
            store_rig_start(rig);
        quota_apply(quota, window);
        assert_in_range(window->phases->len, 1, 60);
        store_rig_write(rig, window);
    }
    assert_matrix(rig, bytes);
    assert_near(store_rig_ask(rig, STORE_RIG_UID, "traffic by=site,size", "calls"), calls, 0);
    assert_near(store_rig_ask(rig, STORE_RIG_UID, "phases by=site,peer", "wall_s"), calls, 0);
    assert_near(store_rig_ask(rig, STORE_RIG_UID, "phases by=time step=10m", "calls"), calls, 0);
    assert_near(
        store_rig_ask(rig, STORE_RIG_UID, "traffic by=time,peer step=10m peer=0 rank=0", "bytes"),
        bytes[0][0], 0);
    assert_true(store_rig_ask(rig, STORE_RIG_UID, "traffic", "calls_without_detail") > 0);
    assert_in_range(store_rig_integer(rig, "SELECT max(n) FROM (SELECT count(*) n FROM phase_total "
                                           "GROUP BY step_s, time_s)"),
                    1, RANKS * 4 + RANKS * RANKS);
    assert_int_equal(store_rig_integer(rig, "SELECT max(peer) FROM phase_total JOIN tier USING "
                                            "(step_s) WHERE step_s = 600 AND time_s < "
                                            "functions_from_s"),
                     -1);
    for (int i = 0; i < SITES; i++)
        site_unref(sites[i]);
    quota_free(quota);
}

static void test_totals_come_at_once_and_their_site_gets_its_name_later(void **state)
{
    struct store_rig *rig = *state;
    struct site *site = site_at(0x40, false);
    g_autofree struct location *location = location_new(
        (struct location){ 0, "id", "halo", 0x30, 0x40, .source = "/src/comm.c", .line = 12 });
    struct window *window = window_with_ranks(0);

    store_rig_start(rig);
    add_send(window, 0, site, 1, 8);
    store_rig_write(rig, window);
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);

    assert_rows(db, STORE_RIG_UID, "traffic by=site", "site,calls;app+0x40,1;");
    site->frame.location = location;
    site->is_located = true;
    window = store_rig_empty_window(70);
    add_send(window, 1, site, 0, 8);
    g_ptr_array_add(window->sites, site);
    store_rig_write(rig, window);
    assert_rows(db, STORE_RIG_UID, "traffic by=site", "site,calls;halo (comm.c:12),2;");
    assert_rows(db, STORE_RIG_UID, "traffic by= site=halo size=15", "calls,bytes;2,16;");
    assert_refused(db, STORE_RIG_UID, "usage by=site", ERROR_INVALID, "phases by=phase,site");
}

static void test_sites_are_forgotten_with_their_last_hour_and_no_sooner(void **state)
{
    struct store_rig *rig = *state;
    struct site *steady = site_at(1, true);

    rig->setup.retention.max_bytes = 1 << 20;
    store_rig_start(rig);
    for (int hour = 0; hour < 60; hour++) {
        struct window *window = window_with_ranks(hour * 3600 + 9);

        for (int i = 0; i < 200; i++) {
            struct site *site = site_at(2 + hour * 200 + i, true);

            add_send(window, 0, i ? site : steady, 1, 8);
            site_unref(site);
        }
        store_rig_write(rig, window);
    }
    assert_in_range(store_rig_integer(rig, "SELECT count(*) FROM location"), 200, 59 * 199);
    assert_int_equal(
        store_rig_integer(rig, "SELECT count(*) FROM phase_total WHERE site AND site NOT IN "
                               "(SELECT site.id FROM site JOIN location "
                               "ON location.id = site.location)"),
        0);
    assert_near(store_rig_ask(rig, STORE_RIG_UID, "traffic site=app+0x1", "calls") * 200,
                store_rig_ask(rig, STORE_RIG_UID, "traffic", "calls"), 0);
    site_unref(steady);
}

static void test_processes_in_mpi_without_wrapped_calls_are_noted_to_their_user(void **state)
{
    struct store_rig *rig = *state;
    struct window *window = window_with_ranks(0);
    struct site *site = site_at(1, true);

    for (int rank = 0; rank < 3; rank++)
        g_array_append_val(window->usage,
                           ((struct usage_row){ { rank + 1, .state = STATE_MPI }, .samples = 1 }));
    add_send(window, 0, site, 1, 8);
    site_unref(site);
    store_rig_start(rig);
    store_rig_write(rig, window);
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    g_autofree char *strangers = query_store_quality(db, STORE_RIG_UID + 1, "traffic");

    assert_quality(db, "traffic", "2 processes were sampled in MPI without a wrapped call");
    assert_quality(db, "phases", "2 processes were sampled in MPI");
    assert_quality(db, "phases by=site rank=1", "1 process was sampled in MPI");
    assert_quality(db, "phases by=site rank=3", "no wrapper counted such a call");
    assert_null(strstr(strangers, "sampled in MPI"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_RIG_TEST(test_matrix_and_totals_outlast_the_quota_ageing_and_restarts),
        STORE_RIG_TEST(test_totals_come_at_once_and_their_site_gets_its_name_later),
        STORE_RIG_TEST(test_sites_are_forgotten_with_their_last_hour_and_no_sooner),
        STORE_RIG_TEST(test_processes_in_mpi_without_wrapped_calls_are_noted_to_their_user),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
