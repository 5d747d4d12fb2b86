#include "query/format.h"

#include <math.h>
#include <string.h>

#include "query/profile.h"

/* A double holds any decimal of this many digits, so none of them is noise. */
#define EXACT_DIGITS 15

static bool is_printable(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);

    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void format_append_printable(GString *out, const char *text)
{
    const char *rest = text;

    while (g_ascii_isprint(*rest))
        rest++;
    g_string_append_len(out, text, rest - text);
    g_autofree char *valid = g_utf8_make_valid(rest, -1);

    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);

        if (is_printable(character))
            g_string_append_unichar(out, character);
        else
            g_string_append_printf(out, character < 0x100 ? "\\x%02x" : "\\u%04x", character);
    }
}

static int append_chunk(const char *chunk, size_t size_bytes, void *out)
{
    g_string_append_len(out, chunk, size_bytes);
    return 0;
}

static void append_json(GString *out, const json_t *value)
{
    /* Escaping all but ASCII keeps C1 controls from a terminal too. */
    json_dump_callback(value, append_chunk, out,
                       JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(EXACT_DIGITS));
}

static void write_json(GString *out, const json_t *answer)
{
    append_json(out, answer);
    g_string_append_c(out, '\n');
}

/* Line 0 is the heading. */
static const json_t *cell_at(const json_t *answer, size_t line, size_t column)
{
    const json_t *name = json_array_get(json_object_get(answer, "columns"), column);

    if (!line || !json_is_string(name))
        return name;
    return json_object_get(json_array_get(json_object_get(answer, "rows"), line - 1),
                           json_string_value(name));
}

static size_t count_lines(const json_t *answer)
{
    return json_array_size(json_object_get(answer, "rows")) + 1;
}

static size_t count_columns(const json_t *answer)
{
    return json_array_size(json_object_get(answer, "columns"));
}

static void append_csv_text(GString *out, const char *text)
{
    g_autoptr(GString) field = g_string_new(NULL);
    char first = text[strspn(text, " ")];

    /* A spreadsheet runs what starts like a formula. */
    if (first && strchr("=+-@", first))
        g_string_append_c(field, '\'');
    format_append_printable(field, text);
    if (field->len && !strpbrk(field->str, ",;\"")) {
        g_string_append(out, field->str);
        return;
    }
    g_string_append_c(out, '"');
    for (const char *at = field->str; *at; at++) {
        if (*at == '"')
            g_string_append_c(out, '"');
        g_string_append_c(out, *at);
    }
    g_string_append_c(out, '"');
}

/* NULL unless the cell is a text or a stack. */
static char *text_of(const json_t *cell)
{
    GString *text;

    if (!json_is_array(cell))
        return g_strdup(json_string_value(cell));
    text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(cell); i++) {
        const char *name = json_string_value(json_array_get(cell, i));

        g_string_append(text, i ? " > " : "");
        g_string_append(text, name ? name : "");
    }
    return g_string_free(text, false);
}

static void write_csv(GString *out, const json_t *answer)
{
    for (size_t line = 0; line < count_lines(answer); line++) {
        for (size_t column = 0; column < count_columns(answer); column++) {
            const json_t *cell = cell_at(answer, line, column);
            g_autofree char *text = text_of(cell);

            if (column)
                g_string_append_c(out, ',');
            if (text)
                append_csv_text(out, text);
            else if (json_is_number(cell) || json_is_boolean(cell))
                append_json(out, cell);
        }
        g_string_append_c(out, '\n');
    }
}

static char *table_text(const json_t *cell, size_t max_width)
{
    GString *text = g_string_new(NULL);
    g_autofree char *raw = text_of(cell);

    if (raw) {
        format_append_printable(text, raw);
        if (max_width && (size_t)g_utf8_strlen(text->str, -1) > max_width) {
            g_string_truncate(text, g_utf8_offset_to_pointer(text->str, max_width - 1) - text->str);
            g_string_append(text, "…");
        }
    } else if (json_is_real(cell)) {
        double value = json_real_value(cell);

        g_string_printf(text, value != 0 && fabs(value) < 0.001 ? "%.2e" : "%.3f", value);
    } else if (json_is_integer(cell) || json_is_boolean(cell)) {
        append_json(text, cell);
    } else {
        g_string_append_c(text, '-');
    }
    return g_string_free(text, false);
}

static int display_width(const char *text)
{
    int width = 0;

    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);

        width += g_unichar_iszerowidth(character) ? 0 : 1 + g_unichar_iswide(character);
    }
    return width;
}

/* Most nodes have no GPU, and a terminal has no room to spare. */
static bool is_worth_showing(const json_t *answer, size_t column, const char *name)
{
    for (size_t line = 1; line < count_lines(answer); line++) {
        if (!json_is_null(cell_at(answer, line, column)))
            return true;
    }
    return !name || !g_str_has_prefix(name, "gpu_");
}

/* Where the table's columns are in the answer. Stacks are long and uneven, so they go last. */
static GArray *columns_for_table(const json_t *answer)
{
    GArray *shown = g_array_new(false, false, sizeof(size_t));

    for (int takes_stack = 0; takes_stack < 2; takes_stack++) {
        for (size_t column = 0; column < count_columns(answer); column++) {
            const char *name = json_string_value(cell_at(answer, 0, column));

            if ((g_strcmp0(name, "stack") == 0) == takes_stack &&
                is_worth_showing(answer, column, name))
                g_array_append_val(shown, column);
        }
    }
    return shown;
}

void format_append_rows(GString *out, const json_t *answer, const char *indent, size_t max_width)
{
    g_autoptr(GArray) shown = columns_for_table(answer);
    size_t lines = count_lines(answer), columns = shown->len;
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autofree int *widths = g_new0(int, columns);
    g_autofree bool *has_text = g_new0(bool, columns);

    for (size_t i = 0; i < lines * columns; i++) {
        const json_t *cell =
            cell_at(answer, i / columns, g_array_index(shown, size_t, i % columns));
        char *text = table_text(cell, max_width);

        g_ptr_array_add(texts, text);
        widths[i % columns] = MAX(widths[i % columns], display_width(text));
        has_text[i % columns] |= i >= columns && (json_is_string(cell) || json_is_array(cell));
    }
    for (size_t i = 0; i < texts->len; i++) {
        size_t column = i % columns;
        const char *text = texts->pdata[i];
        int padding = widths[column] - display_width(text);
        bool is_last = column == columns - 1;

        g_string_append_printf(out, "%s%*s%s%*s%s", column ? "  " : indent,
                               has_text[column] ? 0 : padding, "", text,
                               has_text[column] && !is_last ? padding : 0, "", is_last ? "\n" : "");
    }
}

void format_append_notes(GString *out, const json_t *notes)
{
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));

        g_string_append(out, "note: ");
        format_append_printable(out, note ? note : "");
        g_string_append_c(out, '\n');
    }
}

static void write_table(GString *out, const json_t *answer)
{
    format_append_rows(out, answer, "", 0);
    format_append_notes(out, json_object_get(json_object_get(answer, "quality"), "notes"));
}

static void write_bytes(GString *out, const json_t *answer)
{
    const json_t *profile = json_object_get(answer, "profile");

    g_string_append_len(out, json_string_value(profile), json_string_length(profile));
}

static void write_lines(GString *out, const json_t *answer)
{
    const char *at = json_string_value(json_object_get(answer, "profile"));

    while (at && *at) {
        size_t size_bytes = strcspn(at, "\n");
        g_autofree char *line = g_strndup(at, size_bytes);

        format_append_printable(out, line);
        g_string_append_c(out, '\n');
        at += size_bytes + (at[size_bytes] == '\n');
    }
}

const struct format formats[FORMATS] = {
    [FORMAT_JSON] = { "json", "application/json", write_json, .has_notes = true },
    [FORMAT_CSV] = { "csv", "text/csv; charset=utf-8", write_csv },
    [FORMAT_TABLE] = { "table", "text/plain; charset=utf-8", write_table, .has_notes = true },
    [FORMAT_FOLDED] = { "folded", "text/plain; charset=utf-8", write_lines, folded_write },
    [FORMAT_PPROF] = { "pprof", "application/gzip", write_bytes, pprof_write, .has_places = true },
};

const struct format *format_find(const char *name, GError **error)
{
    const char *names[FORMATS + 1] = { 0 };

    for (size_t i = 0; i < FORMATS; i++) {
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
        names[i] = formats[i].name;
    }
    error_set_unknown(error, "format", name, names);
    return NULL;
}
