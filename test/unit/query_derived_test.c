/* Derived columns, and the view `memory`. */
#include "unit.h"

#include "query_store.h"

/* For 120 s, process 11 runs on node 1 and process 12 on node 2, each for 0.5 s a second. */
static sqlite3 *two_nodes(void)
{
    sqlite3 *db = query_store_new(":memory:", 120);

    query_store_run(
        db, "INSERT INTO node VALUES (2, 'n2', 's2', NULL);"
            "INSERT INTO observed SELECT 1, t, 2, 0, 0, NS(1) FROM second;"
            "INSERT INTO process (id, node, pid, uid, private, start_ns)"
            " SELECT id, id, 10 + id, 1000, 0, 0 FROM node;"
            "INSERT INTO series (id, process, thread, path) SELECT id, id, 1, 0 FROM node;"
            "INSERT INTO event VALUES (1, 'wide'), (2, 'narrow'), (3, 'wide:u');"
            "INSERT INTO coverage SELECT 1, t, id, 0, NS(1), NS(1) FROM second, node;"
            "INSERT INTO usage SELECT 1, t, id, 0, 0, 50, NS(1) / 2, 0, 0, 0, 0 FROM second, node");
    return db;
}

/* With one sample in each of the first seconds. */
static void count(sqlite3 *db, int node, int event, int seconds, int each_second)
{
    query_store_run(db,
                    "INSERT INTO coverage SELECT 1, t, %d, %d, NS(1), NS(1) FROM second"
                    " WHERE t < T0 + %d;"
                    "INSERT INTO usage SELECT 1, t, %d, %d, 0, 1, %d, 0, 0, 0, 0 FROM second"
                    " WHERE t < T0 + %d",
                    node, event, seconds, node, event, each_second, seconds);
}

static void define(sqlite3 *db, int node, const char *name, const char *formula)
{
    query_store_run(db, "INSERT INTO formula VALUES (NULL, %d, '%s', '%s')", node, name, formula);
}

static void test_each_node_has_its_own_newest_formula(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "rate", "wide / cpu_s");
    define(db, 1, "rate", "(2 * wide + narrow) / cpu_s");
    define(db, 1, "rate", "absent / cpu_s");
    define(db, 2, "rate", "4 * Wide / cpu_s");
    define(db, 2, "sum", "wide / 1e3");
    count(db, 1, 1, 120, 100);
    count(db, 1, 2, 120, 10);
    count(db, 2, 1, 120, 100);
    assert_rows(db, 0, "usage by=pid sort=-rate", "pid,rate,sum;12,800.0,12.0;11,420.0,;");
    assert_rows(db, 0, "usage", "rate;610.0;");
    assert_quality(db, "usage by=pid", "sum is null where its events were not all counted");
    assert_refused(db, 0, "usage node=n1 sort=sum", ERROR_INVALID, "unknown sort column");
}

static void test_time_without_an_input_distorts_no_ratio_in_any_tier(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "rate", "wide / cpu_s");
    define(db, 1, "share", "(narrow - wide) / narrow");
    define(db, 1, "sum", "wide");
    count(db, 1, 1, 90, 100);
    count(db, 1, 2, 90, 400);
    assert_rows(db, 0, "usage", "rate,share,sum;200.0,0.75,9000.0;");
    query_store_roll_up(db, 120);
    query_store_age(db, 1, 120);
    query_store_age(db, 10, 120);
    assert_rows(db, 0, "usage", "rate,share,sum;200.0,0.75,9000.0;");
    assert_rows(db, 0, "usage by=time step=1m sort=time",
                "rate,share,sum;200.0,0.75,6000.0;,0.75,3000.0;");
}

static void test_ratio_of_few_samples_is_null(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "rate", "wide / cpu_s");
    define(db, 1, "sum", "wide");
    count(db, 1, 1, 19, 100);
    assert_rows(db, 0, "usage by=time step=10s sort=time limit=2", "rate,sum;200.0,1000.0;,900.0;");
    assert_quality(db, "usage by=time step=10s",
                   "rate is null where a side of its ratio has fewer");
}

static void test_zero_needs_a_counter_that_ran_all_the_time_on_every_cpu(void **state)
{
    static const char *const lacks[] = {
        "running_ns = NS(1) / 2",
        "running_ns = NS(1) - NS(1) / 512, enabled_ns = NS(1) - NS(1) / 512",
        "running_ns = 0, enabled_ns = 0",
    };
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "sum", "wide");
    count(db, 1, 1, 120, 0);
    query_store_run(db, "DELETE FROM usage WHERE event = 1");
    assert_rows(db, 0, "usage pid=11", "wide,sum;0,0.0;");
    for (size_t i = 0; i < G_N_ELEMENTS(lacks); i++) {
        query_store_run(db, "UPDATE coverage SET %s WHERE event = 1 AND time_s = T0", lacks[i]);
        assert_rows(db, 0, "usage pid=11", "wide,sum;,;");
    }
}

static void test_formula_holds_for_user_space_alone(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "sum", "3 * wide");
    count(db, 1, 3, 10, 100);
    assert_rows(db, 0, "usage", "wide:u,sum:u;1000,3000.0;");
}

static void test_bad_formulas_are_left_out(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    define(db, 1, "broken", "wide / (");
    define(db, 1, "samples", "wide");
    count(db, 1, 1, 10, 100);
    assert_rows(db, 0, "usage", "samples;12000;");
    assert_quality(db, "usage", "a damaged formula in the store is left out");
    assert_quality(db, "usage", "the formula for samples is left out");
}

static void test_bandwidth_is_each_nodes_mean_while_it_was_counted(void **state)
{
    g_autoptr(sqlite3) db = two_nodes();

    assert_quality(db, "memory", "memory traffic was not counted");
    query_store_run(db, "INSERT INTO memory SELECT 1, t, 1, NS(1), NS(8), NS(6) FROM second;"
                        "INSERT INTO memory SELECT 1, t, 2, NS(1), NS(3), NULL FROM second"
                        " WHERE t < T0 + 60");
    query_store_roll_up(db, 120);
    assert_rows(db, 1000, "memory",
                "node,bytes,gb_per_s,read_gb_per_s,write_gb_per_s;n1,960000000000,8.0,6.0,2.0;"
                "n2,180000000000,3.0,,;");
    assert_rows(db, 0, "memory by=time step=1m sort=time",
                "gb_per_s,write_gb_per_s;11.0,;8.0,2.0;");
    assert_quality(db, "memory node=n2", "counted in only part of this time (50%)");
    assert_quality(db, "memory", "do not tell them apart");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_node_has_its_own_newest_formula),
        cmocka_unit_test(test_time_without_an_input_distorts_no_ratio_in_any_tier),
        cmocka_unit_test(test_ratio_of_few_samples_is_null),
        cmocka_unit_test(test_zero_needs_a_counter_that_ran_all_the_time_on_every_cpu),
        cmocka_unit_test(test_formula_holds_for_user_space_alone),
        cmocka_unit_test(test_bad_formulas_are_left_out),
        cmocka_unit_test(test_bandwidth_is_each_nodes_mean_while_it_was_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
