#include "query/places.h"

#include <string.h>

#include "model/each.h"
#include "query/catalog.h"
#include "query/statements.h"

struct places {
    sqlite3_stmt *statement;
    GHashTable *by_location, *by_labels, *calls;
    struct place unsampled;
};

static void free_place(gpointer data)
{
    struct place *place = data;

    json_decref(place->json_name);
    g_free(place);
}

static guint hash_call(gconstpointer data)
{
    const struct call *call = data;

    return hash_pair((uintptr_t)call->caller, (uintptr_t)call->identity);
}

static gboolean calls_equal(gconstpointer a, gconstpointer b)
{
    const struct call *x = a, *y = b;

    return x->caller == y->caller && x->identity == y->identity;
}

static guint hash_labels(gconstpointer data)
{
    const struct place *place = data;

    return hash_pair((uintptr_t)place->function_label, (uintptr_t)place->location_label);
}

static gboolean labels_equal(gconstpointer a, gconstpointer b)
{
    const struct place *x = a, *y = b;

    return x->function_label == y->function_label && x->location_label == y->location_label;
}

struct places *places_new(void)
{
    struct places *places = g_new0(struct places, 1);

    places->by_location = g_hash_table_new_full(NULL, NULL, NULL, free_place);
    places->by_labels = g_hash_table_new(hash_labels, labels_equal);
    places->calls = g_hash_table_new_full(hash_call, calls_equal, g_free, NULL);
    return places;
}

void places_free(struct places *places)
{
    sqlite3_finalize(places->statement);
    g_hash_table_unref(places->by_location);
    g_hash_table_unref(places->by_labels);
    g_hash_table_unref(places->calls);
    g_free(places);
}

static void label(struct reading *reading, struct place *place, int64_t function, int64_t location)
{
    const struct entry *in_function = catalog_entry_if_used(reading, CATALOG_FUNCTION, function);
    const struct entry *at_location = catalog_entry_if_used(reading, CATALOG_LOCATION, location);
    GHashTable *by_labels = reading->places->by_labels;
    const struct place *alike;

    place->function_label = in_function->values;
    place->location_label = at_location->values;
    place->is_selected = in_function->label && at_location->label;
    alike = g_hash_table_lookup(by_labels, place);
    place->label_number = alike ? alike->label_number : g_hash_table_size(by_labels);
    if (!alike)
        g_hash_table_add(by_labels, place);
}

static void read_place(struct reading *reading, struct place *place, uint32_t location)
{
    sqlite3_stmt **row = &reading->places->statement;
    int64_t function;

    if (!*row)
        *row = statement_fixed(reading, STATEMENT_PLACE);
    reading_bind(*row, ":id", location);
    place->name = "";
    if (!reading_step(reading, *row))
        return;
    function = sqlite3_column_int64(*row, PLACE_FUNCTION);
    place->name = reading_text(reading, *row, PLACE_NAME);
    place->module = sqlite3_column_int64(*row, PLACE_MODULE);
    place->module_path = reading_text(reading, *row, PLACE_MODULE_PATH);
    place->build_id = reading_text(reading, *row, PLACE_BUILD_ID);
    place->offset_bytes = sqlite3_column_int64(*row, PLACE_OFFSET_BYTES);
    place->source_path = reading_text(reading, *row, PLACE_SOURCE_PATH);
    place->line = sqlite3_column_int64(*row, PLACE_LINE);
    place->is_inlined = sqlite3_column_int(*row, PLACE_INLINED);
    sqlite3_reset(*row);
    label(reading, place, function, location);
    reading->lacks_lines |= !place->line && catalog_is_used(reading, CATALOG_LOCATION);
}

static void refuse_past(struct reading *reading, GHashTable *table, unsigned most, const char *what)
{
    if (g_hash_table_size(table) > most)
        reading_fail(reading, ERROR_INVALID,
                     "the stacks have more than %u different %s; narrow the query with from=, to= "
                     "or a filter",
                     most, what);
}

struct place *places_find(struct reading *reading, uint32_t location)
{
    GHashTable *by_location = reading->places->by_location;
    struct place *place = g_hash_table_lookup(by_location, ID_KEY(location));

    if (!place) {
        place = g_new0(struct place, 1);
        read_place(reading, place, location);
        g_hash_table_insert(by_location, ID_KEY(location), place);
        refuse_past(reading, by_location, QUERY_MAX_SUMS, "places");
    }
    return place;
}

struct place *places_unsampled(struct reading *reading)
{
    struct place *place = &reading->places->unsampled;

    if (!place->name) {
        place->name = "[unsampled]";
        label(reading, place, FUNCTION_UNSAMPLED, 0);
    }
    return place;
}

const struct call *call_root(bool is_complete)
{
    static const struct call roots[] = { { .is_complete = false }, { .is_complete = true } };

    return &roots[is_complete];
}

static const struct call *find_call(struct reading *reading, const struct call *caller,
                                    struct place *place)
{
    const struct format *format = reading->request->format;
    bool has_places = format && format->has_places;
    struct call wanted = {
        .caller = caller,
        .place = place,
        .identity = has_places ? (const void *)place : place->name,
    };
    struct call *call = g_hash_table_lookup(reading->places->calls, &wanted);

    if (call)
        return call;
    call = g_new(struct call, 1);
    *call = wanted;
    call->depth = caller->depth + 1;
    call->is_complete = caller->is_complete;
    call->names_bytes = caller->names_bytes + 4 + (has_places ? 0 : strlen(place->name));
    g_hash_table_add(reading->places->calls, call);
    refuse_past(reading, reading->places->calls, QUERY_MAX_CALLS, "frames");
    return call;
}

const struct call *call_extend(struct reading *reading, const struct call *caller,
                               struct place *place)
{
    if (!place->latest_call || place->latest_call->caller != caller)
        place->latest_call = find_call(reading, caller, place);
    return place->latest_call;
}

int call_compare(const struct call *a, const struct call *b)
{
    int order = (a->depth > b->depth) - (a->depth < b->depth);

    while (a->depth > b->depth)
        a = a->caller;
    while (b->depth > a->depth)
        b = b->caller;
    for (; a != b && a->depth; a = a->caller, b = b->caller) {
        if (a->place->name != b->place->name)
            order = strcmp(a->place->name, b->place->name);
    }
    return order;
}

void call_list_places(const struct call *call, GPtrArray *places)
{
    g_ptr_array_set_size(places, call->depth);
    for (; call->depth; call = call->caller)
        places->pdata[call->depth - 1] = call->place;
}

json_t *call_to_json(const struct call *call)
{
    g_autoptr(GPtrArray) places = g_ptr_array_new();
    json_t *names = json_array();

    call_list_places(call, places);
    EACH_POINTER (struct place, place, places) {
        if (!place->json_name)
            place->json_name = json_string_nocheck(place->name);
        json_array_append(names, place->json_name);
    }
    return names;
}
