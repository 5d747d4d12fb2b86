/* Feeds GKeyFile one line at a time, since it neither counts lines nor notices a repeated key. */
#include "cmd/config_file.h"

#include <string.h>

#include "model/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void entry_free(void *data)
{
    struct config_entry *entry = data;

    g_free(entry->key);
    g_free(entry->value);
    g_free(entry);
}

static bool starts_comment(char byte)
{
    return byte == '#' || byte == ';';
}

static char *cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        if (starts_comment(*at) && (at == text || g_ascii_isspace(at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return g_strstrip(text);
}

/* Text pasted from a web page has no-break spaces. In quotes they may be part of a file name. */
static char *strip_spaces(char *text)
{
    const char *quote = text + strcspn(text, "\"'");

    for (char *at = text; (at = strstr(at, "\u00a0")) && at < quote;)
        memset(at, ' ', strlen("\u00a0"));
    return g_strstrip(text);
}

static char *unquote(char *value, GError **error)
{
    static const char *const quotes[][2] = {
        { "\"", "\"" },
        { "'", "'" },
        { "“", "”" },
        { "‘", "’" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(quotes); i++) {
        if (!g_str_has_prefix(value, quotes[i][0]))
            continue;
        char *start = value + strlen(quotes[i][0]), *end = strstr(start, quotes[i][1]);

        if (end && !*cut_comment(end + strlen(quotes[i][1])))
            return g_strndup(start, end - start);
        error_set(error, ERROR_INVALID, "a value that starts with %s must end with %s",
                  quotes[i][0], quotes[i][1]);
        return NULL;
    }
    return g_strdup(cut_comment(value));
}

static char *spell_as_key(const char *text)
{
    return g_strdelimit(g_ascii_strdown(text, -1), " \t_", '-');
}

/* Takes over the key and the value. */
static bool append(GPtrArray *entries, unsigned line, char *key, char *value)
{
    struct config_entry *entry = g_new(struct config_entry, 1);

    *entry = (struct config_entry){ line, key, value };
    g_ptr_array_add(entries, entry);
    return true;
}

static bool add_entry(GPtrArray *entries, unsigned line, const char *key, char *quoted,
                      GError **error)
{
    g_autofree char *name = spell_as_key(key);
    g_autofree char *value = unquote(quoted, error);

    if (!value)
        return false;
    for (guint i = entries->len; i--;) {
        const struct config_entry *known = entries->pdata[i];

        if (!known->key)
            break;
        if (!strcmp(known->key, name))
            return !strcmp(known->value, value) ||
                   error_set(error, ERROR_INVALID,
                             "this key has another value on line %u; keep one", known->line);
    }
    return append(entries, line, g_steal_pointer(&name), g_steal_pointer(&value));
}

static bool parse_line(GPtrArray *entries, unsigned line, char *text, const char *only,
                       GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    const char *section = only ?: "NAME";

    if (!*text || starts_comment(*text))
        return true;
    bool is_header = *text == '[';
    g_autofree char *whole =
        is_header ? g_strdup(cut_comment(text)) : g_strdup_printf("[%s]\n%s", section, text);

    if (!g_key_file_load_from_data(file, whole, -1, G_KEY_FILE_KEEP_TRANSLATIONS, NULL)) {
        g_autofree char *shown = g_utf8_make_valid(text, strnlen(text, 60));

        return error_set(error, ERROR_INVALID,
                         "“%s” is not KEY = VALUE, [%s] or a comment that starts with #", shown,
                         section);
    }
    if (is_header) {
        g_autofree char *name = g_key_file_get_start_group(file);

        if (!only)
            return append(entries, line, NULL, spell_as_key(g_strstrip(name)));
        return !g_ascii_strcasecmp(g_strstrip(name), section) ||
               error_set_unknown(error, "section", name, (const char *[]){ section, NULL });
    }
    g_auto(GStrv) keys = g_key_file_get_keys(file, section, NULL, NULL);
    g_autofree char *value = g_key_file_get_value(file, section, keys[0], NULL);

    return add_entry(entries, line, keys[0], value, error);
}

GPtrArray *config_file_parse(const char *text, size_t size_bytes, const char *section,
                             GError **error)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);

    if (strlen(text) != size_bytes) {
        error_set(error, ERROR_INVALID, "it has zero bytes, as UTF-16 does; save it as UTF-8");
        return NULL;
    }
    if (g_str_has_prefix(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    g_auto(GStrv) lines = g_regex_split_simple("\r*\n|\r", text, G_REGEX_RAW, 0);

    for (unsigned i = 0; lines[i]; i++) {
        if (!parse_line(entries, i + 1, strip_spaces(lines[i]), section, error)) {
            g_prefix_error(error, "line %u: ", i + 1);
            return NULL;
        }
    }
    return g_steal_pointer(&entries);
}
