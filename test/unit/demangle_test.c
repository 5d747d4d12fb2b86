#include "unit.h"

#include "symbols/demangle.h"

static void assert_reads(const char *name, const char *expected)
{
    g_autofree char *readable = demangle_name(name);

    assert_string_equal(readable, expected);
}

static void test_cpp_loses_its_parameters(void **state)
{
    assert_reads("_ZN2md4Pair7computeEii", "md::Pair::compute");
    assert_reads("_ZN2md3sumIdEET_PKS1_", "md::sum<double>");
    assert_reads("_ZN2md4Pair7computeEii.cold", "md::Pair::compute");
    assert_reads("_Znwm@plt", "operator new@plt");
}

static void test_rust_loses_its_hash(void **state)
{
    assert_reads("_ZN4heat4grid4step17h0123456789abcdefE", "heat::grid::step");
    assert_reads("_RNvNtCs1234_4heat4grid4step", "heat::grid::step");
}

static void test_fortran_procedure_follows_its_module(void **state)
{
    assert_reads("__heat_grid_MOD_step", "heat_grid::step");
    assert_reads("_QMheat_gridPstep", "heat_grid::step");
    assert_reads("heat_grid_mp_step_", "heat_grid::step");
}

static void test_clone_is_its_function_and_a_parallel_region_is_not(void **state)
{
    assert_reads("solve.part.0.cold", "solve");
    assert_reads("solve.constprop.0.isra.0", "solve");
    assert_reads("__heat_MOD_step.lto_priv.0", "heat::step");
    assert_reads("_ZN4heat4step17h0123456789abcdefE.llvm.123", "heat::step");
    assert_reads("solve._omp_fn.1.cold", "solve._omp_fn.1");
    assert_reads("_ZN2md3runEv._omp_fn.0", "md::run._omp_fn.0");
    assert_reads("__heat_MOD_step._omp_fn.0", "heat::step._omp_fn.0");
    assert_reads("_ZN2md3runEv.omp_outlined", "md::run.omp_outlined");
    assert_reads(".omp_outlined..3", ".omp_outlined..3");
    assert_reads("runtime.main", "runtime.main");
}

static void test_other_names_stay(void **state)
{
    static const char *const names[] = {
        "main", "i", "dgemm_", "_Z", "_ZN2md", "_R", "__MOD_x", "a_mp_", "gmp_mp_add", "größe", "",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_reads(names[i], names[i]);
    assert_reads("a\x1b[2J\xff", "a?[2J\uFFFD");
}

/* P<P<...>, the same again>, with 2^35 leaves. */
static char *doubling_name(const char *before)
{
    GString *name = g_string_new("_Z1fI");

    g_string_append_printf(name, "%s1PI", before);
    for (int level = 1; level < 35; level++)
        g_string_append(name, "S0_I");
    g_string_append(name, "iiE");
    for (int level = 1; level < 35; level++)
        g_string_append_printf(name, "S%c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level]);
    return g_string_free(g_string_append(name, "Evv"), FALSE);
}

static void test_name_that_expands_without_end_is_cut(void **state)
{
    g_autofree char *name = doubling_name("");
    g_autofree char *pack = doubling_name("Dp");
    g_autofree char *named = doubling_name("6sparse");
    g_autofree char *readable = demangle_name(name);
    g_autofree char *readable_named = demangle_name(named);

    assert_true(g_str_has_prefix(readable, "f<P<P<P<"));
    assert_int_equal(strlen(readable), DEMANGLE_MAX_BYTES + strlen("…"));
    assert_true(g_str_has_prefix(readable_named, "f<sparse, "));
    assert_reads(pack, pack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cpp_loses_its_parameters),
        cmocka_unit_test(test_rust_loses_its_hash),
        cmocka_unit_test(test_fortran_procedure_follows_its_module),
        cmocka_unit_test(test_clone_is_its_function_and_a_parallel_region_is_not),
        cmocka_unit_test(test_other_names_stay),
        cmocka_unit_test(test_name_that_expands_without_end_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
