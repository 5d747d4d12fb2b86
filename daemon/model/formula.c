#include "model/formula.h"

#include <string.h>

#include "model/each.h"
#include "model/error.h"

#define NAME_BYTES G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:"
/* So that no sum of counts overflows a double. */
#define NUMBER_MAX 1e30

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t");
}

static bool take(const char **at, char sign)
{
    *at = skip_spaces(*at);
    if (**at != sign)
        return false;
    *at = skip_spaces(*at + 1);
    return true;
}

static bool expected(const char *what, const char *at, GError **error)
{
    g_autofree char *shown = g_utf8_make_valid(at, strnlen(at, 30));

    if (!*at)
        return error_set(error, ERROR_INVALID, "expected %s at the end of the formula", what);
    return error_set(error, ERROR_INVALID, "expected %s at “%s”", what, shown);
}

/* Gives 0 if there is none, or it is out of range. */
static double take_number(const char **at)
{
    char *end;
    double number = g_ascii_strtod(*at, &end);

    *at = end;
    return number >= 1 / NUMBER_MAX && number <= NUMBER_MAX ? number : 0;
}

static bool starts_number(const char *at)
{
    return g_ascii_isdigit(*at) || *at == '.';
}

double formula_take_weight(const char **text)
{
    const char *at = skip_spaces(*text);
    double weight = starts_number(at) ? take_number(&at) : 1;

    if (!take(&at, '*'))
        return 1;
    *text = at;
    return weight;
}

static bool take_term(const char **at, struct formula_term term, GArray *terms, GError **error)
{
    const char *start = *at;

    term.weight *= formula_take_weight(at);
    size_t name_bytes = strspn(*at, NAME_BYTES);

    if (term.weight == 0)
        return expected("a number from 1e-30 to 1e30", start, error);
    if (!g_ascii_isalpha(**at) || name_bytes >= sizeof term.input)
        return expected("EVENT or NUMBER * EVENT", *at, error);
    if (terms->len == FORMULA_MAX_TERMS)
        return error_set(error, ERROR_INVALID, "more than %d terms", FORMULA_MAX_TERMS);
    memcpy(term.input, *at, name_bytes);
    *at += name_bytes;
    g_array_append_val(terms, term);
    return true;
}

static bool take_side(const char **at, bool is_divisor, GArray *terms, GError **error)
{
    bool has_brackets = take(at, '(');
    struct formula_term term = { .weight = 1, .is_divisor = is_divisor };
    guint first = terms->len;

    while (term.weight != 0) {
        if (!take_term(at, term, terms, error))
            return false;
        term.weight = take(at, '+') ? 1 : take(at, '-') ? -1 : 0;
    }
    if (has_brackets)
        return take(at, ')') || expected("+, - or )", *at, error);
    /* Without brackets, arithmetic would read these otherwise. */
    if (is_divisor
            ? terms->len > first + 1 || g_array_index(terms, struct formula_term, first).weight != 1
            : terms->len > 1 && **at == '/')
        return error_set(error, ERROR_INVALID, "put brackets around the %s side of /",
                         is_divisor ? "right" : "left");
    return true;
}

static bool take_divisor(const char **at, GArray *terms, GError **error)
{
    const char *start = *at;

    if (!starts_number(start) || strchr(start, '*'))
        return take_side(at, true, terms, error);
    double number = take_number(at);

    if (number == 0)
        return expected("a number from 1e-30 to 1e30", start, error);
    EACH (struct formula_term, term, terms)
        term->weight /= number;
    return true;
}

GArray *formula_parse(const char *text, GError **error)
{
    g_autoptr(GArray) terms = g_array_new(false, false, sizeof(struct formula_term));

    if (!take_side(&text, false, terms, error) ||
        (take(&text, '/') && !take_divisor(&text, terms, error)))
        return NULL;
    text = skip_spaces(text);
    if (*text) {
        expected("the end of a formula such as (a + 2 * b) / c", text, error);
        return NULL;
    }
    return g_steal_pointer(&terms);
}
