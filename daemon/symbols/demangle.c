/* Runs libiberty's demanglers within bounds, and knows the Fortran compilers' schemes. */
#include "symbols/demangle.h"

#include <setjmp.h>
#include <string.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "symbols/table.h"

/* Each back-reference can double what a name expands to. */
#define SAFE_REFERENCES_MAX 16
/* Stand in for the second letters of the codes Dp, sp and sZ. */
#define HIDDEN_P '\1'
#define HIDDEN_Z '\2'

struct output {
    GString *text;
    jmp_buf full;
};

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *data);

/* Before binutils 2.34 this is missing, and no macro tells. A weak reference takes nothing from an
 * archive, so its older neighbour is referred to as well. */
__attribute__((weak)) demangler rust_demangle_callback;
__attribute__((used)) static char *(*const rust_neighbour)(const char *, int) = rust_demangle;

/* 300 bytes can expand to terabytes, and libiberty has no way to be told to stop. */
static void emit(const char *piece, size_t size_bytes, void *data)
{
    struct output *output = data;

    g_string_append_len(output->text, piece, size_bytes);
    if (output->text->len > DEMANGLE_MAX_BYTES)
        longjmp(output->full, 1);
}

static bool run(demangler *scheme, const char *name, GString *text)
{
    struct output output = { .text = text };

    g_string_truncate(text, 0);
    if (setjmp(output.full))
        return true;
    return scheme && scheme(name, DMGL_NO_OPTS, emit, &output);
}

static unsigned count_references(const char *name)
{
    unsigned count = 0;

    for (const char *at = name; (at = strchr(at, 'S')); at++)
        count += at[1 + strspn(at + 1, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
    return count;
}

/* For a parameter pack libiberty walks the whole expansion without printing, where emit() cannot
 * stop it. With their codes hidden it fails on packs instead, while the same letters pass in
 * identifiers and in the parameter list, which it does not read. */
static void hide_packs(char *name)
{
    for (char *at = name + 1; *at; at++) {
        if (*at == 'p' && (at[-1] == 'D' || at[-1] == 's'))
            *at = HIDDEN_P;
        else if (*at == 'Z' && at[-1] == 's')
            *at = HIDDEN_Z;
    }
}

static bool demangle_cpp(const char *name, GString *text)
{
    g_autofree char *safe = g_strdup(name);

    if (count_references(safe) > SAFE_REFERENCES_MAX)
        hide_packs(safe);
    if (!run(cplus_demangle_v3_callback, safe, text))
        return false;
    g_strdelimit(text->str, (char[]){ HIDDEN_P, 0 }, 'p');
    g_strdelimit(text->str, (char[]){ HIDDEN_Z, 0 }, 'Z');
    return true;
}

/* Fortran's own names are in lower case, so a scheme's capitals are unambiguous. */
static bool demangle_fortran(const char *name, GString *text)
{
    static const struct {
        const char *prefix, *middle, *suffix;
    } schemes[] = {
        { "__", "_MOD_", "" }, /* GNU */
        { "_QM", "P", "" },    /* LLVM */
        { "", "_mp_", "_" },   /* Intel */
    };

    for (size_t i = 0; i < G_N_ELEMENTS(schemes); i++) {
        if (!g_str_has_prefix(name, schemes[i].prefix) ||
            !g_str_has_suffix(name, schemes[i].suffix))
            continue;
        const char *module = name + strlen(schemes[i].prefix);
        const char *middle = strstr(module, schemes[i].middle);
        const char *end = name + strlen(name) - strlen(schemes[i].suffix);

        if (!middle || !g_ascii_islower(*module) || middle + strlen(schemes[i].middle) >= end)
            continue;
        const char *procedure = middle + strlen(schemes[i].middle);

        g_string_printf(text, "%.*s::%.*s", (int)(middle - module), module, (int)(end - procedure),
                        procedure);
        return true;
    }
    return false;
}

/* Compilers split and specialise functions, and the parts are still that function. The body of an
 * OpenMP region, ._omp_fn.N, is code in its own right. */
static char *take_suffixes(char *name)
{
    static const char *const clones[] = { "cold",     "part",       "isra", "constprop",
                                          "lto_priv", "localalias", "llvm", "specialized",
                                          "__uniq",   NULL };
    GString *kept = g_string_new(NULL);

    /* Rust's older names have dots inside. */
    for (char *dot; (dot = strrchr(name, '.')) && dot > name;) {
        if (dot[1] && !dot[1 + strspn(dot + 1, G_CSET_DIGITS)])
            dot = memrchr(name, '.', dot - name);
        if (!dot || dot == name)
            break;
        g_autofree char *word = g_strndup(dot + 1, strcspn(dot + 1, "."));

        if (g_str_has_prefix(word, "_omp_") || g_str_has_prefix(word, "omp_outlined"))
            g_string_prepend(kept, dot);
        else if (!g_strv_contains(clones, word))
            break;
        *dot = '\0';
    }
    return g_string_free(kept, false);
}

/* Rust's older names are valid C++ names too, which end in a hash. */
static bool demangle(const char *name, GString *text)
{
    return run(rust_demangle_callback, name, text) || demangle_cpp(name, text) ||
           demangle_fortran(name, text);
}

char *demangle_printable(GString *text)
{
    if (text->len > DEMANGLE_MAX_BYTES)
        g_string_append(g_string_truncate(text, DEMANGLE_MAX_BYTES), "…");
    for (size_t i = 0; i < text->len; i++)
        if (g_ascii_iscntrl(text->str[i]))
            text->str[i] = '?';
    return g_utf8_make_valid(text->str, text->len);
}

char *demangle_if_mangled(const char *name)
{
    g_autofree char *bounded = g_strndup(name, TABLE_NAME_MAX_BYTES);
    g_autoptr(GString) text = g_string_new(NULL);

    return demangle(bounded, text) ? demangle_printable(text) : NULL;
}

char *demangle_name(const char *name)
{
    bool is_stub = g_str_has_suffix(name, TABLE_STUB_SUFFIX);
    g_autofree char *bare =
        g_strndup(name, strlen(name) - (is_stub ? strlen(TABLE_STUB_SUFFIX) : 0));
    g_autofree char *suffixes = take_suffixes(bare);
    g_autoptr(GString) text = g_string_new(NULL);

    if (!demangle(bare, text))
        g_string_assign(text, bare);
    g_string_append(text, suffixes);
    return demangle_printable(g_string_append(text, is_stub ? TABLE_STUB_SUFFIX : ""));
}
