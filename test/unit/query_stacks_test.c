#include "unit.h"

#include <zlib.h>

#include "query_store.h"

#define ALICE 1000
#define BOB 1001

/* Alice's two ranks run main > solve > solve (another line) > dot (inlined), and Bob main > secret.
 * One of her stacks is cut, and ends in code without names. */
static sqlite3 *solver(void)
{
    sqlite3 *db = query_store_new(":memory:", 100);

    query_store_run(
        db,
        "INSERT INTO process VALUES (1, 1, NULL, NULL, 11, 1000, 'alice', 0, 'a', 0, 0, 0, 0),"
        "(2, 1, NULL, NULL, 12, 1000, 'alice', 0, 'a', 1, 0, 0, 0),"
        "(3, 1, NULL, NULL, 13, 1001, 'bob', 0, 'b', NULL, 0, 0, 0);"
        "INSERT INTO path VALUES (1, 0, 'step', 'user', 'step');"
        "INSERT INTO series VALUES (1, 1, 11, 1, 'compute', 0), (2, 2, 12, 0, 'mpi', 0),"
        "(3, 3, 13, 0, 'compute', 0), (4, 1, 11, 0, '', 0);"
        "INSERT INTO module VALUES (1, '/bin/a', 'a', 'ab12', 0), (2, '/lib/m.so', 'm.so', '', 0);"
        "INSERT INTO function VALUES (1, 1, 16, 'main'), (2, 1, 32, 'solve'), (3, 1, -1, 'dot'),"
        "(4, 2, 255, NULL), (5, 2, -1, NULL), (6, 1, 64, 'secret');"
        "INSERT INTO source_file VALUES (1, '/src/src/a.c'), (2, '/include/a.c');"
        "INSERT INTO location VALUES (1, 1, 17, 1, 5, 0), (2, 2, 33, 1, 10, 0),"
        "(3, 2, 34, 1, 11, 0), (4, 3, 34, 2, 10, 1), (5, 4, 256, 0, 0, 0), (6, 5, -1, 0, 0, 0),"
        "(7, 6, 65, 0, 0, 0);"
        "INSERT INTO frame SELECT T0, 1, * FROM (VALUES (2, 0, 1), (3, 2, 2), (4, 3, 3), (5, 4, 4),"
        "(6, 2, 3), (7, 1, 0), (8, 7, 6), (9, 8, 5), (10, 2, 7));"
        "WITH v (t, series, frame, n) AS (VALUES (0, 1, 3, 1), (0, 1, 5, 7), (10, 1, 6, 2),"
        "(70, 2, 5, 3), (70, 2, 9, 4), (0, 3, 10, 6)) INSERT INTO sampled "
        "SELECT T0 + t, series, 0, series, frame, n, NS(n), 2000000 * n, 1000000 * n FROM v;"
        "INSERT INTO sampled VALUES (T0, 4, 0, -1, NULL, 0, NS(1) / 2, 0, 0)");
    query_store_roll_up(db, 100);
    query_store_pack_stacks(db);
    return db;
}

static void test_stacks_with_equal_names_are_one_row(void **state)
{
    g_autoptr(sqlite3) db = solver();

    assert_rows(db, ALICE, "stacks",
                "stack,complete,samples,cpu_s;main > solve > solve > dot,true,10,10.0;"
                "[unknown] > [m.so] > m.so+0xff,false,4,4.0;main > solve,true,3,3.0;,,0,0.5;");
    assert_rows(db, BOB, "stacks", "stack;main > secret;");
    assert_rows(db, 0, "stacks sort=stack offset=1 limit=3",
                "stack;main > secret;main > solve;main > solve > solve > dot;");
}

static void test_stacks_combine_with_other_dimensions(void **state)
{
    g_autoptr(sqlite3) db = solver();

    assert_rows(db, 0, "stacks phase=step rank=0", "samples;7;3;");
    assert_rows(
        db, 0, "stacks by=rank function=dot",
        "rank,stack,samples;0,main > solve > solve > dot,7;1,main > solve > solve > dot,3;");
    assert_rows(db, 0, "stacks by=time step=60 function=dot",
                "time,samples;2027-01-01T00:00:00Z,7;2027-01-01T00:01:00Z,3;");
    assert_rows(db, 0, "stacks by=state,cpu complete=false", "state,cpu,samples;mpi,2,4;");
    assert_rows(db, 0, "stacks by=complete", "complete,cpu_s;true,19.0;false,4.0;,0.5;");
    assert_rows(db, 0, "stacks by=stack,line rank=0 complete=true",
                "line,samples;a.c:10,7;a.c:11,2;a.c:10,1;");
    assert_rows(db, 0, "stacks by=", "samples,cpu_s;23,23.5;");
    assert_rows(db, 0, "stacks by= function=none", "samples,cpu_s;0,0.0;");
    assert_refused(db, 0, "stacks complete=yes", ERROR_INVALID, "one of false, true");
    assert_refused(db, 0, "stacks stack=main", ERROR_INVALID, "unknown parameter “stack”");
}

static void test_recursion_counts_once_in_inclusive_time(void **state)
{
    g_autoptr(sqlite3) db = solver();

    assert_rows(db, ALICE, "stacks by=function",
                "function,cpu_s,inclusive_s;solve,3.0,13.0;main,0.0,13.0;dot,10.0,10.0;"
                "m.so+0xff,4.0,4.0;[m.so],0.0,4.0;[unknown],0.0,4.0;,0.5,0.5;");
    assert_rows(db, 0, "stacks by=module function=m.so+0xff",
                "module,cpu_s,inclusive_s;m.so,4.0,4.0;,0.0,4.0;");
    assert_rows(db, ALICE, "stacks function=secret", "stack;");
    assert_quality(db, "stacks by=function", "17.4% of the stacks are incomplete, so inclusive_s");
    assert_quality(db, "stacks function=main rank=1", "57.1% of the stacks are incomplete");
}

static void test_stacks_have_their_energy(void **state)
{
    g_autoptr(sqlite3) db = solver();

    assert_rows(db, 0, "stacks limit=1", "energy_j;;");
    query_store_run(db, "INSERT INTO domain VALUES (1, 1, 'package-0', 1, 0); INSERT INTO energy "
                        "SELECT step_s, time_s, 1, span_ns, 0, 1, 1, 1, 0, 0, 0, 0 FROM observed");
    assert_rows(db, 0, "stacks phase=step", "energy_j,energy_with_idle_j;14.0,21.0;6.0,9.0;");
}

static void test_usage_by_line_is_self_time_of_every_event(void **state)
{
    g_autoptr(sqlite3) db = solver();

    query_store_run(db, "INSERT INTO event VALUES (1, 'cycles'); INSERT INTO coverage "
                        "SELECT step_s, time_s, 1, 1, span_ns, span_ns FROM observed;"
                        "INSERT INTO frame VALUES (T0, 1, 11, 1, 3);"
                        "INSERT INTO sampled VALUES (T0, 1, 1, 1, 11, 2, 900, 0, 0)");
    query_store_pack_stacks(db);
    assert_rows(db, ALICE, "usage by=line,function",
                "line,function,cpu_s,cycles;a.c:10,dot,10.0,0;,,4.5,0;a.c:11,solve,2.0,900;"
                "a.c:10,solve,1.0,0;");
    assert_rows(db, 0, "usage by=file line=a.c:10",
                "file,cpu_s;/include/a.c,10.0;/src/src/a.c,1.0;");
    assert_rows(db, 0, "usage line=src/a.c:10 line=/src/src/a.c:11", "cpu_s;3.0;");
    assert_rows(db, 0, "usage file=rc/a.c", "cpu_s;0.0;");
    assert_rows(db, 0, "stacks by= complete=true", "samples;19;");
    assert_quality(db, "usage by=line", "without debug information");
}

static void test_each_node_has_its_own_tree(void **state)
{
    g_autoptr(sqlite3) db = solver();

    query_store_run(db, "INSERT INTO node VALUES (2, 'n2', 's2', NULL);"
                        "UPDATE process SET node = 2 WHERE id = 3;"
                        "INSERT INTO frame VALUES (T0, 2, 2, 0, 7), (T0, 2, 3, 2, 2);"
                        "UPDATE sampled SET frame = 3 WHERE series = 3");
    query_store_pack_stacks(db);
    assert_rows(db, 0, "stacks function=solve",
                "stack,samples;main > solve > solve > dot,10;secret > solve,6;main > solve,3;");
}

static void assert_folded(sqlite3 *db, const char *words, const char *expected)
{
    json_auto_t *answer = query_store_ask(db, ALICE, words);
    g_autoptr(GString) text = g_string_new(NULL);

    formats[FORMAT_FOLDED].write(text, answer);
    assert_string_equal(text->str, expected);
}

static void test_names_cannot_break_folded_stacks(void **state)
{
    g_autoptr(sqlite3) db = solver();

    query_store_run(db,
                    "UPDATE function SET name = '[u8; 4]' || char(10, 27) || ' 12' WHERE id = 3;"
                    "UPDATE path SET name = 'a;b'");
    assert_folded(db, "stacks format=folded by=phase,rank",
                  "phase=a\\x3bb;rank=0;main;solve;solve;[u8\\x3b 4]\\x0a\\x1b\\x2012 7\n"
                  "rank=1;[incomplete];[unknown];[m.so];m.so+0xff 4\n"
                  "phase=a\\x3bb;rank=0;main;solve 3\n"
                  "rank=1;main;solve;solve;[u8\\x3b 4]\\x0a\\x1b\\x2012 3\n");
    assert_folded(db, "stacks format=folded by= offset=2", "main;solve 3\n");
    assert_folded(db, "stacks format=folded offset=9", "");
    assert_refused(db, 0, "usage format=folded", ERROR_INVALID, "only the view stacks");
}

static void test_pprof_has_only_the_callers_names(void **state)
{
    g_autoptr(sqlite3) db = solver();
    json_auto_t *answer = query_store_ask(db, ALICE, "stacks format=pprof by=rank,phase,time");
    const json_t *profile = json_object_get(answer, "profile");
    char plain[4096];
    z_stream gzip = { .next_in = (Bytef *)json_string_value(profile),
                      .avail_in = json_string_length(profile),
                      .next_out = (Bytef *)plain,
                      .avail_out = sizeof plain };

    inflateInit2(&gzip, MAX_WBITS + 16);
    assert_int_equal(inflate(&gzip, Z_FINISH), Z_STREAM_END);
    inflateEnd(&gzip);
    assert_non_null(memmem(plain, gzip.total_out, "[incomplete]", 12));
    assert_non_null(memmem(plain, gzip.total_out, "/include/a.c", 12));
    assert_null(memmem(plain, gzip.total_out, "secret", 6));
}

static void test_damaged_stacks_give_an_error(void **state)
{
    static const char *const damages[] = {
        "UPDATE stack_tree SET packed = substr(packed, 1, 3)",
        "UPDATE stack_tree SET first_frame = 3",
        "DELETE FROM stack_tree",
        "UPDATE stack_usage SET packed = x'ffffffffffffffffffffffff'",
        "UPDATE stack_usage SET amount = -1",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        g_autoptr(sqlite3) db = solver();

        query_store_run(db, "%s", damages[i]);
        assert_refused(db, 0, "stacks", ERROR_FAILED, "damaged in the hour from 2027-01-01T00:00");
        assert_refused(db, 0, "usage by=line", ERROR_FAILED, "damaged");
    }
}

/* One chain of frames, each of which was sampled. */
static void add_chain(sqlite3 *db, int depth)
{
    query_store_run(db,
                    "DELETE FROM frame; DELETE FROM sampled; INSERT INTO frame WITH RECURSIVE "
                    "n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n LIMIT %d) "
                    "SELECT T0, 1, i, i - 1, 1 FROM n;"
                    "INSERT INTO sampled SELECT T0, 1, 0, 0, number, 1, number, 0, 0 FROM frame",
                    depth);
    query_store_pack_stacks(db);
}

static void test_huge_stacks_are_refused(void **state)
{
    g_autoptr(sqlite3) db = solver();

    add_chain(db, 1000);
    query_store_run(db, "UPDATE function SET name = hex(zeroblob(200)) WHERE id = 1");
    assert_refused(db, 0, "stacks", ERROR_INVALID, "more than 128 MB; give limit=");
    assert_rows(db, 0, "stacks limit=1", "samples;1;");
    add_chain(db, 66000);
    assert_refused(db, 0, "stacks", ERROR_FAILED, "more than 65535 frames");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_stacks_with_equal_names_are_one_row),
        cmocka_unit_test(test_stacks_combine_with_other_dimensions),
        cmocka_unit_test(test_recursion_counts_once_in_inclusive_time),
        cmocka_unit_test(test_stacks_have_their_energy),
        cmocka_unit_test(test_usage_by_line_is_self_time_of_every_event),
        cmocka_unit_test(test_each_node_has_its_own_tree),
        cmocka_unit_test(test_names_cannot_break_folded_stacks),
        cmocka_unit_test(test_pprof_has_only_the_callers_names),
        cmocka_unit_test(test_damaged_stacks_give_an_error),
        cmocka_unit_test(test_huge_stacks_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
