/* Section 6.2 of the DWARF standard, versions 2 to 5. */
#include "symbols/lines.h"

#include <dwarf.h>

#include "model/search.h"
#include "symbols/demangle.h"
#include "symbols/spans.h"

/* A GArray may have twice the room that it uses. */
#define GROWING(type) (2 * sizeof(type))

struct entry {
    const char *name;
    uint64_t directory;
};

struct row {
    uint32_t into_bytes; /* its sequence */
    uint32_t file, line;
};

struct lines {
    GArray *directories, *files; /* struct entry; directory 0 is where the compiler ran */
    GArray *rows;
    GArray *firsts;    /* guint: each sequence's first row, and then the end of the last */
    GArray *sequences; /* spans, with an index into firsts */
};

struct reader {
    struct lines *lines;
    const struct debug_sections *sections;
    struct effort *effort;
    unsigned version, offset_bytes, instruction_bytes, line_range, opcode_base;
    int line_base;
    struct input operand_counts;
    uint64_t start, address;
    uint32_t file, line;
};

static bool add_entry(struct reader *reader, GArray *entries, struct entry entry)
{
    return effort_spend(reader->effort, GROWING(struct entry)) &&
           g_array_append_val(entries, entry);
}

static bool read_older_entries(struct reader *reader, struct input *header, const char *build_dir)
{
    struct lines *lines = reader->lines;
    struct entry entry = { build_dir };

    do {
        if (!add_entry(reader, lines->directories, entry))
            return false;
    } while (*(entry.name = input_string(header)));
    while (add_entry(reader, lines->files, entry) && *(entry.name = input_string(header))) {
        entry.directory = input_varying(header, false);
        input_varying(header, false);
        input_varying(header, false);
    }
    return !header->has_failed;
}

/* Gives a number, or sets the text. */
static uint64_t read_form(struct reader *reader, struct input *header, uint64_t form,
                          const char **text)
{
    struct input strings;

    switch (form) {
    case DW_FORM_string:
        *text = input_string(header);
        return 0;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        strings = reader->sections->bytes[form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR];
        *text = (const char *)input_from(strings, input_fixed(header, reader->offset_bytes)).at;
        return 0;
    case DW_FORM_udata:
        return input_varying(header, false);
    case DW_FORM_data1:
        return input_fixed(header, 1);
    case DW_FORM_data2:
        return input_fixed(header, 2);
    case DW_FORM_data4:
        return input_fixed(header, 4);
    case DW_FORM_data8:
        return input_fixed(header, 8);
    case DW_FORM_data16:
        return input_fixed(header, 16);
    default:
        input_take(header, form == DW_FORM_block ? input_varying(header, false) : UINT64_MAX);
        return 0;
    }
}

static bool read_entries(struct reader *reader, struct input *header, GArray *entries)
{
    unsigned fields = input_fixed(header, 1);
    struct input formats = *header;

    for (unsigned i = 0; i < 2 * fields; i++)
        input_varying(header, false);
    for (uint64_t left = input_varying(header, false); left && fields; left--) {
        struct input format = formats;
        struct entry entry = { 0 };

        for (unsigned i = 0; i < fields; i++) {
            const char *text = NULL;
            uint64_t content = input_varying(&format, false);
            uint64_t number = read_form(reader, header, input_varying(&format, false), &text);

            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (header->has_failed || !add_entry(reader, entries, entry))
            return false;
    }
    return !header->has_failed;
}

/* Leaves the program in the input. */
static bool read_header(struct reader *reader, struct input *table, const char *build_dir)
{
    uint64_t size_bytes = input_fixed(table, 4);

    reader->offset_bytes = size_bytes == UINT32_MAX ? 8 : 4;
    *table = input_take(table, size_bytes == UINT32_MAX ? input_fixed(table, 8) : size_bytes);
    reader->version = input_fixed(table, 2);
    input_take(table, reader->version >= 5 ? 2 : 0); /* the sizes of addresses and segments */

    struct input header = input_take(table, input_fixed(table, reader->offset_bytes));

    reader->instruction_bytes = input_fixed(&header, 1);
    input_take(&header, reader->version >= 4 ? 2 : 1); /* for VLIW, and for breakpoints */
    reader->line_base = (int)(input_fixed(&header, 1) ^ 0x80) - 0x80;
    reader->line_range = input_fixed(&header, 1);
    reader->opcode_base = input_fixed(&header, 1);
    reader->operand_counts = input_take(&header, reader->opcode_base - UINT64_C(1));
    if (header.has_failed || !reader->line_range || reader->version < 2 || reader->version > 5)
        return false;
    if (reader->version < 5)
        return read_older_entries(reader, &header, build_dir);
    return read_entries(reader, &header, reader->lines->directories) &&
           read_entries(reader, &header, reader->lines->files);
}

static guint first_row(const struct lines *lines, guint sequence)
{
    return g_array_index(lines->firsts, guint, sequence);
}

/* Of the rows for one address, the last counts. */
static void add_row(struct reader *reader)
{
    GArray *rows = reader->lines->rows;
    bool is_first = rows->len == first_row(reader->lines, reader->lines->firsts->len - 1);
    struct row *last = is_first ? NULL : &g_array_index(rows, struct row, rows->len - 1);

    if (is_first)
        reader->start = reader->address;
    struct row row = { reader->address - reader->start, reader->file, reader->line };

    if (last && last->into_bytes == row.into_bytes)
        *last = row;
    else if ((!last || last->line != row.line || last->file != row.file) &&
             effort_spend(reader->effort, GROWING(struct row)))
        g_array_append_val(rows, row);
}

static void begin_sequence(struct reader *reader)
{
    g_array_append_val(reader->lines->firsts, reader->lines->rows->len);
    reader->start = reader->address = 0;
    reader->file = reader->line = 1;
}

static void run_extended(struct reader *reader, struct input operands)
{
    struct lines *lines = reader->lines;
    unsigned opcode = input_fixed(&operands, 1);

    if (opcode == DW_LNE_set_address) {
        reader->address = input_fixed(&operands, MIN(operands.left_bytes, 8));
    } else if (opcode == DW_LNE_end_sequence &&
               effort_spend(reader->effort, GROWING(struct span) + GROWING(guint))) {
        spans_add(lines->sequences, reader->start, reader->address, lines->firsts->len - 1);
        begin_sequence(reader);
    }
}

static void advance(struct reader *reader, uint64_t instructions)
{
    reader->address += instructions * reader->instruction_bytes;
}

static void run_instruction(struct reader *reader, struct input *program)
{
    unsigned opcode = input_fixed(program, 1);

    if (opcode >= reader->opcode_base) {
        advance(reader, (opcode - reader->opcode_base) / reader->line_range);
        reader->line += reader->line_base + (opcode - reader->opcode_base) % reader->line_range;
        add_row(reader);
        return;
    }
    switch (opcode) {
    case 0:
        run_extended(reader, input_take(program, input_varying(program, false)));
        break;
    case DW_LNS_copy:
        add_row(reader);
        break;
    case DW_LNS_advance_pc:
        advance(reader, input_varying(program, false));
        break;
    case DW_LNS_advance_line:
        reader->line += input_varying(program, true);
        break;
    case DW_LNS_set_file:
        reader->file = input_varying(program, false);
        break;
    case DW_LNS_const_add_pc:
        advance(reader, (255 - reader->opcode_base) / reader->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        reader->address += input_fixed(program, 2);
        break;
    default:
        for (unsigned left = reader->operand_counts.at[opcode - 1]; left; left--)
            input_varying(program, false);
    }
}

struct lines *lines_read(const struct debug_sections *sections, Dwarf_Die *unit,
                         struct effort *effort)
{
    struct lines *lines = g_new(struct lines, 1);
    struct reader reader = { lines, sections, effort };
    Dwarf_Attribute attribute;
    Dwarf_Word offset_bytes;

    *lines = (struct lines){
        g_array_new(false, false, sizeof(struct entry)),
        g_array_new(false, false, sizeof(struct entry)),
        g_array_new(false, false, sizeof(struct row)),
        g_array_new(false, false, sizeof(guint)),
        spans_new(),
    };
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset_bytes))
        return lines;
    struct input table = input_from(sections->bytes[DEBUG_LINE], offset_bytes);

    if (!read_header(&reader, &table,
                     dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute))))
        return lines;
    begin_sequence(&reader);
    while (table.left_bytes && effort_spend(effort, 0))
        run_instruction(&reader, &table);
    spans_index(lines->sequences);
    return lines;
}

void lines_free(struct lines *lines)
{
    if (!lines)
        return;
    g_array_unref(lines->directories);
    g_array_unref(lines->files);
    g_array_unref(lines->rows);
    g_array_unref(lines->firsts);
    g_array_unref(lines->sequences);
    g_free(lines);
}

uint32_t lines_find(const struct lines *lines, uint64_t address, uint32_t *file)
{
    const struct span *sequence = spans_find(lines->sequences, address);

    if (!sequence)
        return 0;
    guint first = first_row(lines, sequence->value);
    const struct row *rows = &g_array_index(lines->rows, struct row, first);
    size_t started = SEARCH_FIRST(i, first_row(lines, sequence->value + 1) - first,
                                  rows[i].into_bytes > address - sequence->start);

    if (!started)
        return 0;
    *file = rows[started - 1].file;
    return rows[started - 1].line;
}

static struct entry entry_at(const GArray *entries, uint64_t index)
{
    return index < entries->len ? g_array_index(entries, struct entry, index) : (struct entry){ 0 };
}

/* Follows . and .., so that a header has one path whichever directory included it. */
static void follow(GString *path, const char *steps)
{
    g_autofree char *bounded = g_strndup(steps ?: "", LINES_PATH_MAX_BYTES);
    char *rest = NULL;

    if (*bounded == '/')
        g_string_assign(path, "/");
    for (char *step = strtok_r(bounded, "/", &rest); step; step = strtok_r(NULL, "/", &rest)) {
        const char *slash = strrchr(path->str, '/'), *last = slash ? slash + 1 : path->str;

        if (!strcmp(step, "..") && *last && strcmp(last, "..") != 0)
            g_string_truncate(path, slash ? MAX(slash - path->str, 1) : 0);
        else if (strcmp(step, ".") != 0)
            g_string_append(*last ? g_string_append_c(path, '/') : path, step);
    }
}

char *lines_path(const struct lines *lines, uint64_t file)
{
    struct entry entry = entry_at(lines->files, file);

    if (!entry.name || !*entry.name)
        return NULL;
    g_autoptr(GString) path = g_string_new(NULL);

    follow(path, entry_at(lines->directories, 0).name);
    if (entry.directory)
        follow(path, entry_at(lines->directories, entry.directory).name);
    follow(path, entry.name);
    return demangle_printable(path);
}
