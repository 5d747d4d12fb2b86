#include "unit.h"

#include "model/error.h"

static void assert_suggests(const char *typed, const char *expected)
{
    static const char *const choices[] = { "usage", "phases", "energy", "jobs", "to", NULL };
    g_autofree char *suggestion = g_strdup_printf("did you mean “%s”?", expected);
    g_autoptr(GError) error = NULL;

    assert_false(error_set_unknown(&error, "view", typed, choices));
    assert_true(g_utf8_validate(error->message, -1, NULL));
    assert_contains(error->message, suggestion);
}

static void test_unknown_name_gets_the_nearest_choice(void **state)
{
    assert_suggests("usgae", "usage");
    assert_suggests("phase", "phases");
    assert_suggests("JOBS", "jobs");
    assert_suggests("en", "energy");
    assert_suggests("job\xff", "jobs");
}

static void test_huge_name_is_shown_by_its_start(void **state)
{
    g_autofree char *name = g_strnfill(1000000, 'x');
    g_autoptr(GError) error = NULL;

    error_set_unknown(&error, "view", name, (const char *[]){ "usage", NULL });
    assert_in_range(strlen(error->message), 50, 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unknown_name_gets_the_nearest_choice),
        cmocka_unit_test(test_huge_name_is_shown_by_its_start),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
