#include "unit.h"

#include <unistd.h>

#include "cmd/summary.h"
#include "query_store.h"

/* The report on a store of 2 s that the SQL fills, without the line that names the file. */
static char *summarize(const char *sql)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "phasor summary XXXXXX", NULL);
    g_autofree char *hint = NULL;
    g_autoptr(sqlite3) db = NULL;
    size_t size_bytes = 0;
    char *text = NULL;
    FILE *out = open_memstream(&text, &size_bytes);

    close(g_mkstemp(path));
    db = query_store_new(path, 2);
    query_store_run(db, "%s", sql);
    assert_true(summary_print(path, out, NULL));
    fclose(out);
    unlink(path);
    hint = g_strdup_printf("more: phasor query --db '%s' usage by=function\n", path);
    assert_true(g_str_has_suffix(text, hint));
    text[size_bytes - strlen(hint)] = '\0';
    return text;
}

static void test_report_shows_what_was_measured(void **state)
{
    g_autofree char *text = summarize(
        "INSERT INTO job VALUES (1, 1, 'j', 0, 'command', 0, 'root', NULL, NULL, NS(T0), NS(T0 + "
        "2));"
        "INSERT INTO process VALUES (1, 1, 1, NULL, 5, 0, 'root', 0, 'lmp', 0, 0, 0, 0),"
        "(2, 1, 1, NULL, 6, 0, 'root', 0, 'lmp', 1, 0, 0, 0);"
        "INSERT INTO path VALUES (1, 0, 'solve' || char(27), 'user', NULL);"
        "INSERT INTO series VALUES (1, 1, 5, 1, 'mpi', 0), (2, 2, 6, 0, '', 0);"
        "INSERT INTO module VALUES (1, '/lib/pair.so', 'pair.so', '', 0);"
        "INSERT INTO function VALUES (1, 1, 0, 'force'); INSERT INTO event VALUES (1, "
        "'page-faults');"
        "INSERT INTO coverage SELECT 1, t, 1, 1, NS(1), NS(1) FROM second;"
        "INSERT INTO usage VALUES (1, T0, 1, 0, 0, 30, NS(3), 0, 0, 0, 0),"
        "(1, T0, 2, 0, 0, 0, NS(1), 0, 0, 0, 0),"
        "(1, T0, 1, 1, 0, 1, 42, 0, 0, 0, 0);"
        "INSERT INTO function_usage SELECT 10, T0, series, series = 1, event, cpu, samples, amount,"
        "0, 0, 0 FROM usage; INSERT INTO loss VALUES (1, T0, 1, 0, 'lost_samples', 2);"
        "INSERT INTO phase_total VALUES (1, T0, 1, 0, -1, 0, 7, NS(2), NS(1), 0, 0, 0, 0, 0, 0)");

    assert_string_equal(
        text, "phasor: lmp: 2.000 s wall, 4.000 s CPU (2.00 CPUs), 30 samples, 1.000 s unsampled\n"
              "  42 page-faults\n"
              "  75.0% mpi\n\n"
              "  cpu_s  share   function     module\n"
              "  3.000   75.0%  force        pair.so\n"
              "  1.000   25.0%  (unsampled)  -\n\n"
              "  wall_s  self_s  calls  phase\n"
              "   2.000   1.000      7  solve\\x1b\n\n"
              "  cpu_s  share   app  rank\n"
              "  3.000   75.0%  lmp     0\n"
              "  1.000   25.0%  lmp     1\n\n"
              "note: 2 records were lost on this node because a ring was full\n");
}

static void test_report_has_no_states_for_a_program_that_only_computes(void **state)
{
    g_autofree char *text = summarize(
        "INSERT INTO process VALUES (1, 1, NULL, NULL, 5, 0, 'root', 0, 'lmp', 0, 0, 0, 0);"
        "INSERT INTO series VALUES (1, 1, 5, 0, 'compute', 0), (2, 1, 5, 0, 'kernel', 0);"
        "INSERT INTO usage VALUES (1, T0, 1, 0, 0, 999, 999000000, 0, 0, 0, 0),"
        "(1, T0, 2, 0, 0, 1, 1000000, 0, 0, 0, 0)");

    assert_string_equal(text, "phasor: 1.000 s CPU, 1000 samples\n\n");
}

static void test_report_on_nothing_has_no_tables(void **state)
{
    g_autofree char *text = summarize("");

    assert_string_equal(text, "phasor: 0.000 s CPU, 0 samples\n\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_report_shows_what_was_measured),
        cmocka_unit_test(test_report_has_no_states_for_a_program_that_only_computes),
        cmocka_unit_test(test_report_on_nothing_has_no_tables),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
