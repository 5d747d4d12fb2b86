#include "unit.h"

#include <locale.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cmd/settings.h"
#include "model/error.h"
#include "model/event_spec.h"

#define WORDS(...) ((char *[]){ "program", __VA_ARGS__, NULL })

static struct settings settings;
static GError *error;

static int forget(void **state)
{
    settings_clear(&settings);
    g_clear_error(&error);
    return 0;
}

static bool parse(enum settings_user user, char **argv)
{
    forget(NULL);
    return settings_parse(&settings, user, g_strv_length(argv), argv, &error);
}

static bool parse_file(const char *text, size_t size_bytes, char *option)
{
    int fd = memfd_create("phasor.conf", 0);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

    assert_int_equal(write(fd, text, size_bytes), size_bytes);
    bool is_valid = parse(SETTINGS_DAEMON, WORDS("--config", path, option));

    close(fd);
    return is_valid;
}

static void assert_refused(bool is_valid, const char *message)
{
    assert_false(is_valid);
    assert_true(g_error_matches(error, PHASOR_ERROR, ERROR_INVALID));
    assert_true(g_utf8_validate(error->message, -1, NULL));
    assert_contains(error->message, message);
}

static void assert_file_refused(const char *text, const char *message)
{
    assert_refused(parse_file(text, strlen(text), NULL), message);
}

static void test_defaults(void **state)
{
    assert_true(parse(SETTINGS_DAEMON, WORDS("--config", "etc/phasor.conf")));
    assert_int_equal(settings.rate_hz, 99);
    assert_int_equal(settings.max_size_bytes, UINT64_C(2) << 30);
    assert_string_equal(settings.db, "/var/lib/phasor/phasor.db");
    assert_string_equal(settings.listen, "127.0.0.1:7427");
    assert_string_equal(settings.sys_root, "/sys");
    assert_string_equal(settings.node, g_get_host_name());
    assert_true(!settings.events.counters && !settings.user && !settings.admin_group);

    assert_true(parse(SETTINGS_RUN, WORDS("true")));
    assert_int_equal(settings.rate_hz, 499);
    assert_int_equal(settings.max_size_bytes, 1 << 30);
    assert_null(settings.output);
}

static void assert_command_starts_at(char **argv, int index)
{
    assert_true(parse(SETTINGS_RUN, argv));
    assert_ptr_equal(settings.command, argv + index);
    assert_int_equal(settings.rate_hz, 499);
}

static void test_options_of_the_command_are_left_alone(void **state)
{
    assert_command_starts_at(WORDS("--", "app"), 2);
    assert_command_starts_at(WORDS("-o", "file", "--", "app", "--rate", "5", "--help"), 4);
    assert_command_starts_at(WORDS("--node=n", "app", "--rate", "5", "--", "-o"), 2);
    assert_command_starts_at(WORDS("app", "--"), 1);
    assert_command_starts_at(WORDS("--", "--rate", "--"), 2);
    assert_command_starts_at(WORDS("--", "--", "app"), 2);
    assert_refused(parse(SETTINGS_RUN, WORDS("--rate", "5", "--")), "no command");
}

static void test_file_names_are_any_bytes_and_the_locale_stays(void **state)
{
    static const char text[] = "db = /caf\xe9/a#b\\n\x85.db\n";

    g_setenv("LC_ALL", "C.UTF-8", true);
    assert_true(parse(SETTINGS_RUN, WORDS("-o", "caf\xe9", "--node", "nœud", "\xff")));
    assert_string_equal(settings.output, "caf\xe9");
    assert_string_equal(settings.node, "nœud");
    assert_true(parse_file(text, strlen(text), NULL));
    assert_string_equal(settings.db, "/caf\xe9/a#b\\n\x85.db");
    assert_string_equal(setlocale(LC_ALL, NULL), "C");
}

static void test_values_and_repeats(void **state)
{
    assert_true(parse(SETTINGS_RUN, WORDS("--events=cs", "--rate=1", "--events=faults",
                                          "--rate=10000", "--max-size=1.5 gib", "app")));
    assert_int_equal(settings.events.counters->len, 2);
    assert_int_equal(settings.rate_hz, 10000);
    assert_int_equal(settings.max_size_bytes, 3 << 29);
    assert_true(parse_file("", 0, "--listen=[::1]:0"));
    assert_true(parse_file("", 0, "--listen=none"));
    assert_null(settings.listen);
}

static void test_bad_arguments_are_named(void **state)
{
    static char *const cases[][2] = {
        { "--rate=0", "--rate: “0” is not a whole number from 1 to 10000" },
        { "--rate=10001", "from 1 to 10000" },
        { "--rate=9\xff", "from 1 to 10000" },
        { "--max-size=1023K", "from 1M" },
        { "--max-size=99999999999T", "to 1024T" },
        { "--max-size=2,5G", "such as 500M" },
        { "--listen=7427", "HOST:PORT" },
        { "--listen=localhost:65536", "HOST:PORT" },
        { "--node=caf\xe9", "UTF-8" },
        { "--db=", "empty" },
        { "--db", "--db" },
        { "--events=cylces", "did you mean “cycles”" },
        { "--rtae=5", "unknown option “--rtae”; did you mean “--rate”?" },
        { "-listen", "did you mean “--listen”?" },
        { "--output", "unknown option “--output”" },
        { "start", "“start” is not an option" },
        { "--config=/no/such/file", "/no/such/file" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(parse_file("", 0, cases[i][0]), cases[i][1]);
}

static void test_command_line_wins_over_the_file(void **state)
{
    static const char text[] = "[phasord]\nrate=7\nevents=cs,faults\n";

    assert_true(parse_file(text, strlen(text), "--events=cycles"));
    assert_int_equal(settings.rate_hz, 7);
    assert_int_equal(settings.events.counters->len, 1);
}

static void test_file_as_people_save_it(void **state)
{
    static const char *const texts[] = {
        "\xef\xbb\xbf[phasord]\r\nrate=7\r\nsys-root=/a b\r\n",
        "rate\u00a0=\u00a07\nsys-root =\u00a0/a b\u00a0\n",
        "rate=7\rsys-root=/a b",
        "; ours\n [ Phasord ] # the daemon\n\tRATE = 7 \n\n  Sys_Root\t=\t/a b\t\n",
        "rate = '7' ; slow\nsys root = \"/a b\"\n",
        "rate = 7 # slow\n[phasord]\nsys-root = “/a b”\nRate = 7\n",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        assert_true(parse_file(texts[i], strlen(texts[i]), NULL));
        assert_int_equal(settings.rate_hz, 7);
        assert_string_equal(settings.sys_root, "/a b");
    }
}

static void test_bad_file_gets_line_and_cause(void **state)
{
    assert_file_refused("\r\nmaxsize=1G", "line 2: unknown key “maxsize”; did you mean “max-size”");
    assert_file_refused("[phasor]", "line 1: unknown section “phasor”; did you mean “phasord”");
    assert_file_refused("rate=1\n\nRATE=2", "line 3: this key has another value on line 1");
    assert_file_refused("rate: 5", "line 1: “rate: 5” is not KEY = VALUE");
    assert_file_refused("[phasord", "line 1: “[phasord” is not");
    assert_file_refused("#\nrate = fast", "line 2: rate: “fast” is not");
    assert_file_refused("user = # nobody", "line 1: user: the value is empty");
    assert_file_refused("db = \"/a", "line 1: a value that starts with \"");
    assert_file_refused("config = other", "line 1: unknown key “config”");
    assert_file_refused("rate[de] = 5", "line 1: unknown key");
    assert_file_refused("r\xe4te = 5", "line 1: ");
    assert_refused(parse_file("\xff\xfer\0", 4, NULL), "UTF-16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_options_of_the_command_are_left_alone),
        cmocka_unit_test(test_file_names_are_any_bytes_and_the_locale_stays),
        cmocka_unit_test(test_values_and_repeats),
        cmocka_unit_test(test_bad_arguments_are_named),
        cmocka_unit_test(test_command_line_wins_over_the_file),
        cmocka_unit_test(test_file_as_people_save_it),
        cmocka_unit_test(test_bad_file_gets_line_and_cause),
    };

    return cmocka_run_group_tests(tests, NULL, forget);
}
