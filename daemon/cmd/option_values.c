#include "cmd/option_values.h"

#include <string.h>

#include "cmd/preload.h"
#include "collect/custody.h"
#include "model/error.h"

#define RATE_MAX_HZ 10000
#define SIZE_MIN_BYTES (1 << 20)

bool option_refuse(GError **error, const char *value, const char *expected)
{
    g_autofree char *shown = g_utf8_make_valid(value, -1);

    return error_set(error, ERROR_INVALID, "“%s” is not %s", shown, expected);
}

bool option_set_text(void *field, const char *value, GError **error)
{
    g_free(*(char **)field);
    *(char **)field = g_strdup(value);
    return true;
}

bool option_set_name(void *field, const char *value, GError **error)
{
    if (!g_utf8_validate(value, -1, NULL) ||
        !g_regex_match_simple("\\A[^\\p{C}\\p{Z}]([^\\p{C}]{0,253}[^\\p{C}\\p{Z}])?\\z", value, 0,
                              0))
        return option_refuse(error, value, "a name of up to 255 visible characters in UTF-8");
    return option_set_text(field, value, error);
}

bool option_set_rate(void *field, const char *value, GError **error)
{
    guint64 rate_hz;

    if (!g_ascii_string_to_unsigned(value, 10, 1, RATE_MAX_HZ, &rate_hz, NULL))
        return option_refuse(error, value, "a whole number from 1 to " G_STRINGIFY(RATE_MAX_HZ));
    *(unsigned *)field = rate_hz;
    return true;
}

bool option_set_yield(void *field, const char *value, GError **error)
{
    static const char *const names[] = {
        [YIELD_TO_JOBS] = "jobs", [YIELD_TO_ALL] = "all", [YIELD_TO_NONE] = "none"
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (!g_ascii_strcasecmp(value, names[i])) {
            *(enum yield_rule *)field = i;
            return true;
        }
    }
    return option_refuse(error, value, "jobs, all or none");
}

bool option_set_wrappers(void *field, const char *value, GError **error)
{
    return preload_parse(value, field, error);
}

bool option_set_size(void *field, const char *value, GError **error)
{
    static const char units[] = "KMGT";
    char *end;
    double size_bytes = g_ascii_strtod(value, &end);

    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, g_ascii_toupper(*end)) : NULL;

    if (unit)
        size_bytes *= UINT64_C(1024) << 10 * (unit - units);
    if (!g_regex_match_simple("\\A[0-9]+(\\.[0-9]+)? *([KMGT]i?)?B?\\z", value,
                              G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return option_refuse(error, value, "a size such as 500M or 1.5G");
    if (size_bytes < SIZE_MIN_BYTES || size_bytes > 0x1p50)
        return option_refuse(error, value, "a size from 1M to 1024T");
    *(uint64_t *)field = size_bytes;
    return true;
}

bool option_set_listen(void *field, const char *value, GError **error)
{
    if (!g_ascii_strcasecmp(value, "none"))
        return option_set_text(field, NULL, error);
    if (!g_regex_match_simple("\\A([A-Z0-9_.-]+|\\[[A-Z0-9:.%]+\\]):[0-9]+\\z", value,
                              G_REGEX_RAW | G_REGEX_CASELESS, 0) ||
        !g_ascii_string_to_unsigned(strrchr(value, ':') + 1, 10, 0, UINT16_MAX, NULL, NULL))
        return option_refuse(error, value,
                             "HOST:PORT, such as 127.0.0.1:7427 or [::1]:7427, or none");
    return option_set_text(field, value, error);
}
