/* Writes stacks as flame graph tools read them: names joined by semicolons, then a count. */
#include <inttypes.h>
#include <string.h>

#include "model/each.h"
#include "query/profile.h"

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, G_CSET_DIGITS ".")];
}

/* A last word that is a number would read as a second count. */
static char *escape(const char *name)
{
    g_autoptr(GString) printable = g_string_new(NULL);
    GString *escaped = g_string_new(NULL);

    format_append_printable(printable, name);
    for (const char *at = printable->str; *at; at++) {
        if (*at == ';' || (*at == ' ' && is_number(at + 1)))
            g_string_append_printf(escaped, "\\x%02x", *at);
        else
            g_string_append_c(escaped, *at);
    }
    return g_string_free(escaped, false);
}

static void append_labels(GString *out, const struct profile_row *row)
{
    for (size_t i = 0; i < row->label_count; i++) {
        g_autofree char *text = profile_label_text(&row->labels[i]);
        g_autofree char *escaped = escape(text);

        g_string_append_printf(out, "%s=%s;", row->labels[i].column->name, escaped);
    }
}

static void append_name(GString *out, GHashTable *escaped_names, const char *name)
{
    char *escaped = g_hash_table_lookup(escaped_names, name);

    if (!escaped) {
        escaped = escape(name);
        g_hash_table_insert(escaped_names, (char *)name, escaped);
    }
    g_string_append(out, escaped);
}

void folded_write(GString *out, const struct profile *profile)
{
    g_autoptr(GHashTable) escaped_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) places = g_ptr_array_new();
    struct profile_row row;

    for (size_t i = 0; i < profile->row_count && !profile->reading->error; i++) {
        const char *separator = "";

        profile_read_row(profile, i, &row);
        if (!row.samples) {
            reading_note(profile->reading,
                         "folded stacks count samples, so unsampled time is left out");
            continue;
        }
        append_labels(out, &row);
        if (!row.stack->is_complete)
            g_string_append(out, PROFILE_INCOMPLETE ";");
        call_list_places(row.stack, places);
        EACH_POINTER (struct place, place, places) {
            append_name(g_string_append(out, separator), escaped_names, place->name);
            separator = ";";
        }
        g_string_append_printf(out, " %" PRId64 "\n", row.samples);
        table_check_size(profile->reading, out->len);
    }
}
