#include "unit.h"

#include "query_store.h"

#define ALICE 1000
#define BOB 1001

/* In 100 s: Alice's job 7 has two ranks until 20 s, and Bob's job 8 one process from 50 s on. */
static sqlite3 *two_jobs(void)
{
    sqlite3 *db = query_store_new(":memory:", 100);

    query_store_run(
        db,
        "INSERT INTO job VALUES (1, 1, '7', 0, 'slurm', 1000, 'alice', 'bio', '6_1', NS(T0), "
        "NS(T0 + 20)), (2, 1, '8', 0, 'slurm', 1001, NULL, NULL, NULL, NS(T0 + 50), NULL);"
        "INSERT INTO process VALUES (1, 1, 1, '0', 11, 1000, 'alice', 0, 'mpirun', 0, 0, 0, 0),"
        "(2, 1, 1, '0', 12, 1000, 'alice', 0, 'lmp', 1, 0, 0, 0),"
        "(3, 1, 2, NULL, 13, 1001, NULL, 0, 'gmx', NULL, NS(T0 + 50), NULL, 0);"
        "INSERT INTO path VALUES (1, 0, 'solve', 'user', 'solve'), (2, 1, 'halo', 'user', 'halo'),"
        "(3, 2, 'solve', 'user', 'solve'), (4, 1, 'MPI_Wait', 'runtime', 'solve'),"
        "(5, 0, 'io', 'user', 'io');"
        "INSERT INTO series (id, process, thread, path) VALUES (1, 1, 11, 0), (2, 2, 12, 2),"
        "(3, 3, 13, 0);"
        "INSERT INTO usage VALUES (1, T0 + 1, 1, 0, 0, 10, 100000000, 1000000, 100000, 0, 0),"
        "(1, T0 + 2, 2, 0, 1, 20, 200000000, 2000000, 200000, 0, 0),"
        "(1, T0 + 31, 2, 0, -1, 0, 30000000, 0, 0, 0, 0),"
        "(1, T0 + 60, 3, 0, 0, 50, 500000000, 0, 0, 0, 0)");
    return db;
}

static void test_usage_groups_and_filters(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    assert_rows(db, 0, "usage", "samples,cpu_s;80,0.83;");
    assert_rows(db, 0, "usage by=user,rank", "user,rank,cpu_s;1001,,0.5;alice,1,0.23;alice,0,0.1;");
    assert_rows(db, 0, "usage by=app user=1000 pid=012 pid=13", "app;lmp;");
    assert_rows(db, 0, "usage by=path,region within=solve", "path,region;solve/halo,halo;");
    assert_rows(db, 0, "usage by=time step=30 sort=time",
                "time,cpu_s;2027-01-01T00:00:00Z,0.3;2027-01-01T00:00:30Z,0.03;"
                "2027-01-01T00:01:00Z,0.5;");
    assert_rows(db, 0, "usage from=-9998 to=2027-01-01T01:01:00+01:00", "cpu_s;0.23;");
    assert_rows(db, 0, "usage app=none", "samples,cpu_s;0,0.0;");
    assert_rows(db, 0, "usage from=now", "samples,cpu_s;0,;");
    assert_rows(db, 0, "usage by=cpu job=7", "cpu,cpu_s;1,0.2;0,0.1;,0.03;");
    assert_quality(db, "usage by=cpu", "cpu is null");
    assert_quality(db, "usage job=7", "\"unsampled_s\": 0.03,");
}

static void test_pages_follow_one_order_with_nulls_last(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    assert_rows(db, 0, "usage by=rank sort=-rank", "rank;1;0;;");
    assert_rows(db, 0, "usage by=rank sort=rank offset=1 limit=1", "rank;1;");
    assert_quality(db, "usage by=rank limit=2", "\"truncated\": true");
    assert_quality(db, "usage by=rank limit=2 offset=1", "\"truncated\": false");
}

static void test_counter_is_null_only_where_it_was_not_measured(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO event VALUES (1, 'cycles'), (2, 'instructions'), (3, 'old');"
                        "INSERT INTO coverage SELECT 1, t, 1, id, NS(1), NS(1) / id "
                        "FROM second, event WHERE t < T0 + 40 AND id IN (1, 2);"
                        "INSERT INTO formula VALUES (1, 1, 'ipc', 'instructions / cycles');"
                        "INSERT INTO usage VALUES (1, T0 + 2, 2, 1, 1, 10, 300, 0, 0, 0, 0),"
                        "(1, T0 + 2, 2, 2, 1, 10, 100, 0, 0, 0, 0)");
    assert_rows(db, 0, "usage by=pid",
                "pid,samples,cycles,ipc;13,50,,;12,20,300,0.333333;11,10,0,;");
    assert_quality(db, "usage by=pid", "cycles is null where it was not measured");
    assert_quality(db, "usage", "cycles was measured in only part of this CPU time (40%)");
    assert_quality(db, "usage pid=12", "\"cycles\": {\"coverage\": 1.0, \"scaled_to\": 1.0}");
    assert_quality(db, "usage", "instructions was multiplexed: it ran for 50%");
    assert_refused(db, 0, "usage sort=cycels", ERROR_INVALID, "did you mean “cycles”");
    assert_refused(db, 0, "usage job=8 sort=cycles", ERROR_INVALID, "unknown sort column");
}

static void test_counter_that_missed_part_of_a_window_gives_no_zero_there(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO event VALUES (1, 'cycles'), (2, 'starved');"
                        "INSERT INTO coverage SELECT 1, t, 1, id, NS(1) / 2 * (id = 1), "
                        "NS(1) / 4 * (id = 1) FROM second, event WHERE id > 0;"
                        "INSERT INTO usage VALUES (1, T0 + 2, 2, 1, 1, 5, 300, 0, 0, 0, 0);"
                        "INSERT INTO loss VALUES (1, T0, 1, 0, 'counters_yielded_s', 1)");
    assert_rows(db, 0, "usage by=pid", "pid,cycles,starved;13,,;12,300,;11,,;");
    assert_quality(db, "usage", "\"cycles\": {\"coverage\": 0.25, \"scaled_to\": 0.5}");
    assert_quality(db, "usage", "starved is null: it never had a counter");
    assert_quality(db, "usage", "\"counters_yielded_s\": 1");
    query_store_roll_up(db, 100);
    assert_quality(db, "usage", "the measured part is an estimate");
}

static void test_only_answers_that_lack_counts_hear_of_a_pause(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO event VALUES (1, 'cycles');"
                        "INSERT INTO coverage SELECT 1, t, 1, 1, NS(1), NS(1) FROM second "
                        "WHERE t < T0 + 40;"
                        "INSERT INTO loss VALUES (1, T0 + 50, 1, 0, 'counters_paused_s', 1)");
    g_autofree char *untouched = query_store_quality(db, ADMINISTRATOR, "usage pid=12");

    assert_null(strstr(untouched, "pause"));
    assert_quality(db, "usage", "\"counters_paused_s\": 1");
    assert_rows(db, 0, "usage pid=12", "cycles;0;");
    assert_rows(db, 0, "usage", "samples,cycles;80,;");
}

static void test_states_and_inferred_phases_are_marked(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();
    g_autofree char *exact = NULL;

    query_store_run(db, "INSERT INTO path VALUES (6, 0, 'halo', 'inferred', NULL);"
                        "UPDATE series SET state = 'mpi', path = 6 WHERE id = 3;"
                        "UPDATE series SET state = 'compute' WHERE id = 2;"
                        "INSERT INTO event VALUES (1, 'cycles');"
                        "INSERT INTO coverage SELECT 1, t, 1, 1, NS(1), NS(1) FROM second");
    assert_rows(db, 0, "usage by=state", "state,cpu_s;mpi,0.5;compute,0.23;,0.1;");
    assert_rows(db, 0, "usage by=pid state=mpi state=lock", "pid;13;");
    assert_rows(db, 0, "usage by=phase", "phase,inferred;halo,true;halo,false;,false;");
    assert_rows(db, 0, "usage within=halo inferred=false", "cpu_s;0.23;");
    assert_quality(db, "usage within=halo", "are inferred");
    assert_quality(db, "usage by=state", "state and inferred phase are estimates");
    assert_quality(db, "phases job=8", "usage by=phase");
    exact = query_store_quality(db, ALICE, "usage by=phase");
    assert_null(strstr(exact, "inferred"));
    assert_refused(db, 0, "usage state=idle", ERROR_INVALID, "one of compute, mpi, shmem,");
}

static void add_meters(sqlite3 *db)
{
    query_store_run(db, "INSERT INTO domain VALUES (1, 1, 'package-0', 1, 0), (2, 1, 'dram', 1, 0),"
                        "(3, 1, 'core', 0, 0);"
                        "INSERT INTO energy SELECT 1, t, id, NS(1), t = T0, 7000000 / id, 2000000,"
                        "100000, 0, 0, 0, 0 FROM second, domain WHERE t < T0 + 40");
}

static void test_energy_is_null_without_a_meter_and_an_estimate_with_one(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO source VALUES (1, 'energy', 0, 'no powercap zone'),"
                        "(1, 'kernel', 0, 'not allowed')");
    assert_rows(db, 0, "usage", "energy_j,energy_with_idle_j;,;");
    assert_quality(db, "usage", "energy was not measured: no powercap zone");
    assert_quality(db, "energy", "energy was not measured: no powercap zone");
    assert_quality(db, "usage", "has no phase or function: not allowed");
    add_meters(db);
    assert_rows(db, 0, "usage by=job", "job,energy_j,energy_with_idle_j;8,,;7,3.0,3.3;");
    assert_quality(db, "usage", "energy covers dram, package-0");
    assert_quality(db, "usage", "idle power was not known");
    assert_rows(db, 0, "jobs", "job,energy_j,node_energy_j;8,,;7,3.0,294.0;");
}

static void test_domains_inside_others_are_never_added(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    add_meters(db);
    assert_rows(db, 0, "energy to=-9990",
                "domain,in_total,measured_j,attributed_j,idle_j,other_j,mean_w;"
                "package-0,true,91.0,70.0,20.0,1.0,9.1;dram,true,56.0,35.0,20.0,1.0,5.6;"
                "core,false,44.33333,23.33333,20.0,1.0,4.433333;");
    assert_rows(db, 0, "energy by=node", "node,measured_j,mean_w;n1,588.0,14.7;");
    assert_rows(db, 0, "energy by= domain=core domain=dram", "mean_w;5.6;");
    assert_rows(db, 0, "energy by= domain=core", "in_total,mean_w;false,4.433333;");
}

static void test_wall_time_never_counts_twice(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    /* solve 10 s { halo 4 { solve 1 }, MPI_Wait 2 }, io 3; two more threads have only io. */
    query_store_run(db,
                    "INSERT INTO series (id, process, thread, path) VALUES (4, 2, 12, 1),"
                    "(5, 2, 12, 3), (6, 2, 12, 4), (7, 2, 12, 5), (8, 2, 14, 5), (9, 2, 0, 5);"
                    "WITH v (s, wall, self) AS (VALUES (4, 10, 4), (2, 4, 3), (5, 1, 1),"
                    "(6, 2, 2), (7, 3, 3), (8, 1, 1), (9, 20, 20)) INSERT INTO phase_total "
                    "SELECT 1, T0, s, 0, -1, 0, 1, NS(wall), NS(self), 8, 0, 0, 0, 0, 0 FROM v");
    assert_rows(db, 0, "phases",
                "phase,calls,wall_s,self_s,bytes,min_s,mean_s,max_s;io,3,24.0,24.0,24,1.0,2.0,3.0;"
                "solve,2,10.0,5.0,16,10.0,10.0,10.0;halo,1,4.0,3.0,8,4.0,4.0,4.0;"
                "MPI_Wait,1,2.0,2.0,8,2.0,2.0,2.0;");
    assert_rows(db, 0, "phases by=thread", "thread,wall_s,max_s;,20.0,;12,13.0,13.0;14,1.0,1.0;");
    assert_rows(db, 0, "phases by=pid within=halo", "pid,wall_s,self_s;12,4.0,4.0;");
    assert_rows(db, 0, "phases by=region within=solve", "region,wall_s;solve,10.0;halo,4.0;");
    assert_rows(db, 0, "phases by= phase=halo phase=MPI_Wait", "wall_s;6.0;");
    assert_rows(db, 0, "phases path=solve/halo/solve", "phase,wall_s;solve,1.0;");
}

static void test_forged_totals_cannot_wrap_a_sum(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO phase_total SELECT 1, t, 2, 0, -1, 0, 9000000000000000000, "
                        "9000000000000000000, 0, 0, 0, 0, 0, 0, 0 FROM second");
    assert_rows(db, 0, "phases", "calls;9223372036854775807;");
}

static void test_jobs_has_a_row_for_each_attempt_but_not_for_services(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO node VALUES (2, 'n2', 's2', NULL);"
                        "INSERT INTO job VALUES (3, 1, '7', 1, 'slurm', 1000, 'alice', NULL, NULL,"
                        "NS(T0 + 70), NS(T0 + 80)), (4, 2, '7', 1, 'slurm', 1000, 'alice', NULL,"
                        "NULL, NS(T0 + 71), NS(T0 + 82) + 5000000),"
                        "(5, 1, 'cron', 0, 'service', 0, 'root', NULL, NULL, NS(T0), NULL)");
    assert_rows(
        db, 0, "jobs",
        "job,attempt,user,account,app,end,wall_s,cpu_s,nodes,ranks;8,0,1001,,gmx,,50.0,0.5,1,0;"
        "7,0,alice,bio,lmp,2027-01-01T00:00:20Z,20.0,0.33,1,2;"
        "7,1,alice,,,2027-01-01T00:01:22.005Z,12.005,0.0,2,0;");
    assert_rows(db, 0, "jobs kind=service", "job;cron;");
    assert_rows(db, 0, "jobs job=cron", "job;cron;");
    assert_rows(db, 0, "jobs app=lmp user=1000", "job,attempt;7,0;");
    assert_rows(db, 0, "jobs from=-9980 to=-9930", "job,wall_s;8,20.0;");
    assert_rows(db, ALICE, "jobs", "job,attempt;7,0;7,1;");
    assert_quality(db, "usage job=7", "2 attempts");
    assert_refused(db, 0, "usage job=7 attempt=2", ERROR_NOT_FOUND, "no job “7”");
}

static void test_alias_gives_way_to_the_arrays_owner(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "UPDATE job SET alias = '7_1' WHERE id = 2");
    assert_rows(db, 0, "usage by=job job=6_1", "job;7;");
    assert_refused(db, 0, "usage job=7_1", ERROR_NOT_FOUND, "no job");
    assert_rows(db, BOB, "jobs job=7_1", "job;8;");
    query_store_run(db, "UPDATE job SET alias = '7_1' WHERE id = 1");
    assert_rows(db, 0, "usage by=job job=7_1", "job;7;");
}

static void test_user_sees_only_own_part_of_anothers_job(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    assert_refused(db, BOB, "usage job=7", ERROR_NOT_FOUND, "no job “7” that you may see");
    assert_refused(db, BOB, "usage job=9", ERROR_NOT_FOUND, "no job “9” that you may see");
    query_store_run(db, "UPDATE process SET uid = 1001, user = 'bob', start_ns = NS(T0 + 1), "
                        "end_ns = NS(T0 + 3) WHERE id = 1");
    assert_rows(db, BOB, "jobs job=7",
                "user,account,app,start,wall_s,cpu_s,ranks;"
                "bob,,mpirun,2027-01-01T00:00:01Z,2.0,0.1,1;");
    assert_rows(db, BOB, "usage account=bio", "samples;0;");
    assert_rows(db, BOB, "jobs user=alice", "job;");
    assert_refused(db, BOB, "jobs job=6_1", ERROR_NOT_FOUND, "no job");
}

static void test_losses_and_gaps_are_reported(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(db, "INSERT INTO loss VALUES (1, T0, 1, 0, 'lost_samples', 3),"
                        "(1, T0 + 60, 1, 3, 'unmatched_ends', 2);"
                        "DELETE FROM observed WHERE time_s BETWEEN T0 + 25 AND T0 + 29");
    assert_quality(db, "usage",
                   "\"lost_samples\": 3, \"throttled_samples\": 0, \"fallback_samples\": 0, "
                   "\"unmatched_ends\": 2");
    assert_quality(db, "usage", "3 records were lost");
    assert_quality(db, "phases pid=11", "\"fallback_samples\": 0, \"total_rows\"");
    assert_quality(db, "usage", "\"unobserved_s\": 5.0, \"nodes_seen\": 1");
    assert_quality(db, "usage job=7", "\"unobserved_s\": 0.0");
    query_store_run(db, "UPDATE job SET start_ns = NS(T0 - 60) WHERE id = 1");
    assert_quality(db, "usage job=7", "\"unobserved_s\": 60.0");
}

static void test_aged_range_is_widened_and_says_so(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_roll_up(db, 100);
    query_store_age(db, 1, 70);
    query_store_age(db, 10, 60);
    assert_rows(db, 0, "usage from=-9990 to=-9980", "cpu_s;0.33;");
    assert_quality(db, "usage from=-9990 to=-9980",
                   "\"from\": \"2027-01-01T00:00:00Z\", \"to\": \"2027-01-01T00:01:00Z\"");
    assert_quality(db, "usage from=-9990", "widened");
    assert_quality(db, "usage by=time step=5", "\"step_s\": 60");
    assert_quality(db, "usage by=time step=5 from=-9930", "\"step_s\": 5");
}

static void test_bad_requests_name_their_fault(void **state)
{
    static const char *const cases[][2] = {
        { "usgae", "unknown view “usgae”; did you mean “usage”?" },
        { "usage by=fucntion", "by: unknown dimension “fucntion”; did you mean “function”?" },
        { "phases by=function", "unknown dimension “function” for phases, which has node," },
        { "usage sort=-app", "sort=-app needs app in by=" },
        { "jobs by=user", "unknown parameter “by”" },
        { "usage limti=1", "did you mean “limit”?" },
        { "usage limit=50001", "from 0 to 50000" },
        { "usage limit=1 limit=2", "twice" },
        { "usage pid=1;--", "pid: “1;--” is not a whole number" },
        { "usage job=", "empty" },
        { "usage job", "needs a value" },
        { "usage app=\xff", "not UTF-8" },
        { "usage from=yesterday", "not a time" },
        { "usage from=2027-01-01T00:00:00", "not a time" },
        { "usage from=99999999999999999999999", "not a time" },
        { "usage from=-1m to=-2m", "later" },
        { "usage step=10", "needs time" },
        { "usage by=time step=0.5", "whole number of seconds" },
        { "usage format=jsno", "did you mean “json”?" },
    };
    g_autoptr(sqlite3) db = two_jobs();
    g_autoptr(GString) many = g_string_new("usage");

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(db, 0, cases[i][0], ERROR_INVALID, cases[i][1]);
    for (int i = 0; i < REQUEST_MAX_PARAMETERS; i++)
        g_string_append(many, " job=7");
    assert_rows(db, 0, many->str, "samples;30;");
    assert_refused(db, 0, g_string_append(many, " job=7")->str, ERROR_INVALID, "more than 200");
}

static void test_query_ends_at_its_limits(void **state)
{
    g_autoptr(sqlite3) db = query_store_new(":memory:", 1000);
    struct caller cancelled = { .is_administrator = true, .cancelled = &(int){ 1 } };
    g_autoptr(GError) error = NULL;

    query_store_run(db,
                    "INSERT INTO process VALUES (1, 1, NULL, NULL, 1, 0, '', 0, '', 0, 0, 0, 0);"
                    "INSERT INTO series (id, process, thread, path) VALUES (1, 1, 1, 0);"
                    "INSERT INTO usage SELECT 1, a.t, 1, 0, b.t - T0, 1, 1, 0, 0, 0, 0 "
                    "FROM second a, second b WHERE b.t - T0 <= %d",
                    QUERY_MAX_SUMS / 1000);
    assert_refused(db, 0, "usage by=time,cpu", ERROR_INVALID, "more than 500000 sums");
    assert_null(query_store_try(db, &cancelled, "usage", &error));
    assert_contains(error->message, "stopped");
}

static void test_damaged_store_gives_an_error_or_an_answer(void **state)
{
    g_autoptr(sqlite3) db = two_jobs();

    query_store_run(
        db, "UPDATE path SET parent = 3 WHERE id = 1; DELETE FROM process WHERE id = 3;"
            "INSERT INTO phase_total VALUES (1, T0, 2, 0, -1, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0)");
    assert_rows(db, 0, "usage by=path", "path,samples;,30;");
    assert_rows(db, 0, "phases", "phase,calls;halo,1;");
    query_store_run(db, "INSERT INTO tier (step_s) VALUES (0)");
    assert_refused(db, 0, "usage", ERROR_FAILED, "damaged");
    query_store_run(db, "DROP TABLE tier");
    assert_refused(db, 0, "jobs job=7", ERROR_FAILED, "no such table");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_usage_groups_and_filters),
        cmocka_unit_test(test_pages_follow_one_order_with_nulls_last),
        cmocka_unit_test(test_counter_is_null_only_where_it_was_not_measured),
        cmocka_unit_test(test_counter_that_missed_part_of_a_window_gives_no_zero_there),
        cmocka_unit_test(test_only_answers_that_lack_counts_hear_of_a_pause),
        cmocka_unit_test(test_states_and_inferred_phases_are_marked),
        cmocka_unit_test(test_energy_is_null_without_a_meter_and_an_estimate_with_one),
        cmocka_unit_test(test_domains_inside_others_are_never_added),
        cmocka_unit_test(test_wall_time_never_counts_twice),
        cmocka_unit_test(test_forged_totals_cannot_wrap_a_sum),
        cmocka_unit_test(test_jobs_has_a_row_for_each_attempt_but_not_for_services),
        cmocka_unit_test(test_alias_gives_way_to_the_arrays_owner),
        cmocka_unit_test(test_user_sees_only_own_part_of_anothers_job),
        cmocka_unit_test(test_losses_and_gaps_are_reported),
        cmocka_unit_test(test_aged_range_is_widened_and_says_so),
        cmocka_unit_test(test_bad_requests_name_their_fault),
        cmocka_unit_test(test_query_ends_at_its_limits),
        cmocka_unit_test(test_damaged_store_gives_an_error_or_an_answer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
