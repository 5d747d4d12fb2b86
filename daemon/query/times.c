#include "query/times.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "model/units.h"

#define DIGITS "0123456789"

static bool read_duration(const char *text, int64_t *duration_ns)
{
    static const struct {
        const char *suffix;
        int64_t length_s;
    } units[] = {
        { "", 1 }, { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 }, { "w", 604800 }
    };
    const char *rest = text + strspn(text, DIGITS);
    guint64 whole = g_ascii_strtoull(text, NULL, 10);
    int64_t billionths = 0;

    if (rest == text)
        return false;
    if (*rest == '.') {
        for (int64_t place = NS_PER_S / 10; g_ascii_isdigit(*++rest); place /= 10)
            billionths += (*rest - '0') * place;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (strcmp(rest, units[i].suffix) == 0 && whole < (guint64)TIME_MAX_S / units[i].length_s) {
            *duration_ns = ((int64_t)whole * NS_PER_S + billionths) * units[i].length_s;
            return true;
        }
    }
    return false;
}

bool times_parse_duration(const char *text, int64_t *duration_ns, GError **error)
{
    return read_duration(text, duration_ns) ||
           error_set(error, ERROR_INVALID, "“%s” is not a duration, such as 10, 30s, 5m, 1h or 7d",
                     text);
}

static bool read_rfc3339(const char *text, int64_t *time_ns)
{
    g_autofree char *copy = g_ascii_strup(text, -1);
    char *space = strrchr(copy, ' ');
    g_autoptr(GDateTime) time = NULL;

    /* A plus sign that a URL left unescaped arrives as a space. */
    if (space && strlen(space) == strlen("+00:00"))
        *space = '+';
    time = g_date_time_new_from_iso8601(copy, NULL);
    if (!time)
        return false;
    *time_ns = CLAMP(g_date_time_to_unix(time), 0, TIME_MAX_S - 1) * NS_PER_S +
               g_date_time_get_microsecond(time) * NS_PER_US;
    return true;
}

bool times_parse(const char *text, int64_t now_ns, int64_t *time_ns, GError **error)
{
    int64_t ago_ns = 0;

    if (strcmp(text, "now") == 0 || (*text == '-' && read_duration(text + 1, &ago_ns))) {
        *time_ns = MAX(now_ns - ago_ns, 0);
        return true;
    }
    if (!text[strspn(text, DIGITS ".")] ? read_duration(text, time_ns)
                                        : read_rfc3339(text, time_ns))
        return true;
    return error_set(error, ERROR_INVALID,
                     "“%s” is not a time, such as 2030-01-31T12:00:00Z, Unix seconds or -15m",
                     text);
}

char *times_format(int64_t time_ns)
{
    time_t seconds = MAX(time_ns, 0) / NS_PER_S;
    int64_t milliseconds = MAX(time_ns, 0) % NS_PER_S / NS_PER_MS;
    char text[sizeof "2030-01-31T12:00:00"];
    struct tm parts;

    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    return milliseconds ? g_strdup_printf("%s.%03" PRId64 "Z", text, milliseconds)
                        : g_strconcat(text, "Z", NULL);
}
