#include "model/error.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

/* Longer names are compared and shown by their start. */
#define NAME_MAX_BYTES 96

GQuark error_quark(void)
{
    return g_quark_from_static_string("phasor");
}

bool error_set(GError **error, enum error_code code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(PHASOR_ERROR, code, format, args));
    va_end(args);
    return false;
}

static enum error_code code_of_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
        return ERROR_DENIED;
    case ENOENT:
    case ESRCH:
        return ERROR_NOT_FOUND;
    case ENOSPC:
    case EDQUOT:
        return ERROR_FULL;
    default:
        return ERROR_FAILED;
    }
}

bool error_set_errno(GError **error, const char *format, ...)
{
    int number = errno;
    g_autofree char *what = NULL;
    va_list args;

    va_start(args, format);
    what = g_strdup_vprintf(format, args);
    va_end(args);
    return error_set(error, code_of_errno(number), "%s: %s", what, g_strerror(number));
}

/* Edits that turn one name into the other, whatever the case; swapping neighbours is one. */
static unsigned edit_distance(const char *a, const char *b)
{
    size_t a_bytes = strnlen(a, NAME_MAX_BYTES), b_bytes = strnlen(b, NAME_MAX_BYTES);
    uint8_t cost[NAME_MAX_BYTES + 1][NAME_MAX_BYTES + 1];

    for (size_t i = 0; i <= a_bytes; i++) {
        for (size_t j = 0; j <= b_bytes; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            bool same = g_ascii_tolower(a[i - 1]) == g_ascii_tolower(b[j - 1]);
            int best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);

            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_bytes][b_bytes];
}

bool error_set_unknown(GError **error, const char *what, const char *name,
                       const char *const *choices)
{
    g_autofree char *shown = g_utf8_make_valid(name, strnlen(name, NAME_MAX_BYTES));
    const char *nearest = NULL;
    unsigned nearest_score = G_MAXUINT;

    for (; *choices; choices++) {
        /* An abbreviation is nearer than any slip but a single one. */
        bool abbreviates = strlen(name) > 1 && g_str_has_prefix(*choices, name);
        unsigned score = 2 * edit_distance(name, *choices);

        if (abbreviates)
            score = MIN(score, 3);
        if (score < nearest_score) {
            nearest = *choices;
            nearest_score = score;
        }
    }
    if (!nearest)
        return error_set(error, ERROR_INVALID, "unknown %s “%s”", what, shown);
    return error_set(error, ERROR_INVALID, "unknown %s “%s”; did you mean “%s”?", what, shown,
                     nearest);
}
