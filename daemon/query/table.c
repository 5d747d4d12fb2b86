#include "query/table.h"

#include <math.h>
#include <string.h>

#include "model/units.h"
#include "query/profile.h"
#include "query/times.h"

struct table {
    GArray *columns; /* struct column */
    GArray *values;  /* struct value, row after row */
    GArray *order;   /* struct sort_key */
};

struct sort_key {
    size_t column;
    bool is_descending;
};

json_t *value_to_json(struct value value, enum value_type type)
{
    g_autofree char *time = NULL;
    /* The energy of one call can be far below a millionth. */
    double scale = type == TYPE_REAL && fabs(value.real) < 1e-3 ? 1e12 : 1e6;

    if (!value.is_set)
        return json_null();
    switch (type) {
    case TYPE_TEXT:
        return json_string_nocheck(value.text);
    case TYPE_INTEGER:
        return json_integer(value.integer);
    case TYPE_BOOLEAN:
        return json_boolean(value.integer);
    case TYPE_REAL:
        return json_real(round(value.real * scale) / scale);
    case TYPE_DURATION_NS:
        return json_real((double)value.integer / NS_PER_S);
    case TYPE_ENERGY_UJ:
        return json_real((double)value.integer / UJ_PER_J);
    case TYPE_TIME_NS:
        time = times_format(value.integer);
        return json_string_nocheck(time);
    case TYPE_STACK:
        return call_to_json(value.stack);
    }
    g_assert_not_reached();
}

struct table *table_new(const struct request *request)
{
    struct table *table = g_new(struct table, 1);

    table->columns = g_array_new(false, false, sizeof(struct column));
    table->values = g_array_new(false, true, sizeof(struct value));
    table->order = g_array_new(false, false, sizeof(struct sort_key));
    for (size_t i = 0; i < request->by_count; i++)
        table_add_columns(table, &dimensions[request->by[i]].column, 1);
    return table;
}

void table_free(struct table *table)
{
    g_array_unref(table->columns);
    g_array_unref(table->values);
    g_array_unref(table->order);
    g_free(table);
}

void table_add_columns(struct table *table, const struct column *columns, size_t count)
{
    g_array_append_vals(table->columns, columns, count);
}

struct value *table_add_row(struct table *table)
{
    size_t start = table->values->len;

    g_array_set_size(table->values, start + table->columns->len);
    return &g_array_index(table->values, struct value, start);
}

static const struct column *column_at(const struct table *table, size_t index)
{
    return &g_array_index(table->columns, struct column, index);
}

static void add_sort_key(struct reading *reading, const char *text)
{
    struct table *table = reading->table;
    struct sort_key key = { .is_descending = *text == '-' };
    const char *name = text + key.is_descending;
    g_autofree const char **names = g_new0(const char *, table->columns->len + 1);

    for (; key.column < table->columns->len; key.column++) {
        names[key.column] = column_at(table, key.column)->name;
        if (strcmp(names[key.column], name) == 0) {
            g_array_append_val(table->order, key);
            return;
        }
    }
    if (!reading->error)
        error_set_unknown(&reading->error, "sort column", name, names);
}

/* Every column breaks ties in the end, so that offset= pages through one fixed order. */
static void choose_order(struct reading *reading)
{
    char **sort = reading->request->sort;

    if (g_strv_length(sort) > reading->table->columns->len)
        reading_fail(reading, ERROR_INVALID, "sort= names more columns than the answer has");
    for (; *sort; sort++)
        add_sort_key(reading, *sort);
    if (request_is_inclusive(reading->request))
        add_sort_key(reading, "-inclusive_s");
    if (request_groups_by(reading->request, DIMENSION_SIZE))
        add_sort_key(reading, "size");
    add_sort_key(reading, reading->request->view->default_sort);
    for (struct sort_key key = { 0 }; key.column < reading->table->columns->len; key.column++)
        g_array_append_val(reading->table->order, key);
}

static int compare_values(const struct value *a, const struct value *b, enum value_type type)
{
    if (type == TYPE_TEXT)
        return strcmp(a->text, b->text);
    if (type == TYPE_STACK)
        return call_compare(a->stack, b->stack);
    if (type == TYPE_REAL)
        return (a->real > b->real) - (a->real < b->real);
    return (a->integer > b->integer) - (a->integer < b->integer);
}

/* Nulls come last in either direction. */
static int compare_rows(const void *row_a, const void *row_b, void *data)
{
    const struct table *table = data;

    for (size_t i = 0; i < table->order->len; i++) {
        const struct sort_key *key = &g_array_index(table->order, struct sort_key, i);
        const struct value *a = (const struct value *)row_a + key->column;
        const struct value *b = (const struct value *)row_b + key->column;
        int order;

        if (a->is_set != b->is_set)
            return a->is_set ? -1 : 1;
        order = a->is_set ? compare_values(a, b, column_at(table, key->column)->type) : 0;
        if (order)
            return (order < 0) != key->is_descending ? -1 : 1;
    }
    return 0;
}

static json_t *row_to_json(const struct table *table, size_t row)
{
    const struct value *values =
        &g_array_index(table->values, struct value, row * table->columns->len);
    json_t *object = json_object();

    for (size_t i = 0; i < table->columns->len; i++) {
        const struct column *column = column_at(table, i);

        json_object_set_new_nocheck(object, column->name, value_to_json(values[i], column->type));
    }
    return object;
}

void table_check_size(struct reading *reading, size_t size_bytes)
{
    if (size_bytes > QUERY_MAX_STACKS_MB * (size_t)1000000)
        reading_fail(reading, ERROR_INVALID,
                     "the answer's stacks take more than %d MB; give limit=, or narrow the query "
                     "with from=, to= or a filter",
                     QUERY_MAX_STACKS_MB);
}

/* Stacks share their callers until they are written out. */
static void check_size_of_stacks(struct reading *reading, size_t first_row, size_t end_row)
{
    const struct table *table = reading->table;
    size_t width = table->columns->len, size_bytes = 0;

    for (size_t i = first_row * width; i < end_row * width; i++) {
        const struct value *value = &g_array_index(table->values, struct value, i);

        if (value->is_set && column_at(table, i % width)->type == TYPE_STACK)
            size_bytes += value->stack->names_bytes;
    }
    table_check_size(reading, size_bytes);
}

static void set_rows(const struct table *table, json_t *answer, size_t first, size_t end)
{
    json_t *names, *rows;

    json_object_set_new(answer, "columns", names = json_array());
    for (size_t i = 0; i < table->columns->len; i++)
        json_array_append_new(names, json_string(column_at(table, i)->name));
    json_object_set_new(answer, "rows", rows = json_array());
    for (size_t row = first; row < end; row++)
        json_array_append_new(rows, row_to_json(table, row));
}

static void set_profile(struct reading *reading, json_t *answer, size_t first, size_t end)
{
    const struct table *table = reading->table;
    size_t width = table->columns->len;
    struct profile profile = { reading, NULL, width, end - first };
    g_autoptr(GString) bytes = g_string_new(NULL);

    if (first < end)
        profile.values = &g_array_index(table->values, struct value, first * width);
    reading->request->format->write_profile(bytes, &profile);
    json_object_set_new(answer, "profile", json_stringn_nocheck(bytes->str, bytes->len));
}

void table_finish(struct reading *reading, json_t *answer)
{
    const struct request *request = reading->request;
    struct table *table = reading->table;
    size_t width = table->columns->len, count, end;

    choose_order(reading);
    if (reading->error)
        return;
    count = table->values->len / width;
    end = MIN(count, request->offset + request->limit);
    if (count)
        g_qsort_with_data(table->values->data, count, width * sizeof(struct value), compare_rows,
                          table);
    check_size_of_stacks(reading, request->offset, end);
    if (reading->error)
        return;
    json_object_set_new(reading->quality, "total_rows", json_integer(count));
    json_object_set_new(reading->quality, "truncated", json_boolean(end < count));
    if (end < count)
        reading_note(reading, "cut after row %zu of %zu; offset=%zu gives the next ones", end,
                     count, end);
    if (request_is_for_profile(request))
        set_profile(reading, answer, MIN(request->offset, end), end);
    else
        set_rows(table, answer, request->offset, end);
}
