/* Writes stacks in pprof's format. Protobuf messages that follow one another read as one, so each
 * text, function, location and sample goes to gzip as soon as it is made. */
#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#include "model/each.h"
#include "pprof.pb-c.h"
#include "query/profile.h"
#include "query/scope.h"

/* For deflateInit2(): a gzip header, and zlib's usual memory. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

/* Numbers pairs of things from 1 on. */
struct pair {
    intptr_t first, second;
};

struct writer {
    struct reading *reading;
    GString *out;
    z_stream gzip;
    GByteArray *packed;
    GHashTable *texts, *functions, *locations;
    GHashTable *mappings_by_module;
    GPtrArray *mappings; /* Pprof__Mapping; written last, since their addresses decide their ends */
};

static guint hash_key(gconstpointer data)
{
    const struct pair *pair = data;

    return hash_pair(pair->first, pair->second);
}

static gboolean keys_equal(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(struct pair)) == 0;
}

/* Gives true if the pair is new. */
static bool number_pair(GHashTable *table, struct pair pair, uint64_t *id)
{
    struct pair *kept;

    *id = (uintptr_t)g_hash_table_lookup(table, &pair);
    if (*id)
        return false;
    kept = g_new(struct pair, 1);
    *kept = pair;
    *id = g_hash_table_size(table) + 1;
    g_hash_table_insert(table, kept, ID_KEY(*id));
    return true;
}

static void compress_packed(struct writer *writer, int flush)
{
    Bytef chunk[16384];

    writer->gzip.next_in = writer->packed->data;
    writer->gzip.avail_in = writer->packed->len;
    do {
        writer->gzip.next_out = chunk;
        writer->gzip.avail_out = sizeof chunk;
        deflate(&writer->gzip, flush);
        g_string_append_len(writer->out, (char *)chunk, sizeof chunk - writer->gzip.avail_out);
    } while (!writer->gzip.avail_out);
    g_byte_array_set_size(writer->packed, 0);
}

static void emit(struct writer *writer, const Pprof__Profile *part)
{
    g_byte_array_set_size(writer->packed, pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, writer->packed->data);
    compress_packed(writer, Z_NO_FLUSH);
}

/* Emits a profile that has only this one item in a repeated field. */
#define EMIT_ONE(writer, field, item)                                                              \
    do {                                                                                           \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        __typeof__(*part.field) only = (item);                                                     \
                                                                                                   \
        part.field = &only;                                                                        \
        part.n_##field = 1;                                                                        \
        emit(writer, &part);                                                                       \
    } while (0)

/* pprof prints texts as they are, so they must be safe for a terminal. NULL is empty. */
static int64_t text_index(struct writer *writer, const char *text)
{
    gpointer index = NULL;

    text = text ? text : "";
    if (!g_hash_table_lookup_extended(writer->texts, text, NULL, &index)) {
        g_autoptr(GString) printable = g_string_new(NULL);

        index = ID_KEY(g_hash_table_size(writer->texts));
        g_hash_table_insert(writer->texts, g_strdup(text), index);
        format_append_printable(printable, text);
        EMIT_ONE(writer, texts, printable->str);
    }
    return (intptr_t)index;
}

/* It has no system name, or pprof would try to shorten the name as a mangled one. */
static uint64_t function_id(struct writer *writer, const struct place *place)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    struct pair key = { (intptr_t)place->name, (intptr_t)place->source_path };

    if (number_pair(writer->functions, key, &function.id)) {
        function.name_text = text_index(writer, place->name);
        function.source_text = text_index(writer, place->source_path);
        EMIT_ONE(writer, functions, &function);
    }
    return function.id;
}

/* Each file is as if mapped at 0, so that an address is an offset in it. */
static uint64_t mapping_id(struct writer *writer, const struct place *place, uint64_t address)
{
    Pprof__Mapping *mapping =
        g_hash_table_lookup(writer->mappings_by_module, ID_KEY(place->module));

    if (!place->module)
        return 0;
    if (!mapping) {
        mapping = g_new(Pprof__Mapping, 1);
        pprof__mapping__init(mapping);
        g_ptr_array_add(writer->mappings, mapping);
        g_hash_table_insert(writer->mappings_by_module, ID_KEY(place->module), mapping);
        mapping->id = writer->mappings->len;
        mapping->path_text = text_index(writer, place->module_path);
        mapping->build_id_text = text_index(writer, place->build_id);
        mapping->has_functions = true;
    }
    mapping->end_address = MAX(mapping->end_address, address + 1);
    if (place->line)
        mapping->has_sources = mapping->has_lines = mapping->has_inlined = true;
    return mapping->id;
}

/* The places are a frame and what is inlined in it, outermost first. */
static void emit_location(struct writer *writer, uint64_t id, struct place *const *places,
                          size_t count)
{
    const struct place *innermost = places[count - 1];
    Pprof__Location location = PPROF__LOCATION__INIT;
    g_autofree Pprof__Line *lines = g_new(Pprof__Line, count);
    g_autofree Pprof__Line **list = g_new(Pprof__Line *, count);

    for (size_t i = 0; i < count; i++) {
        pprof__line__init(&lines[i]);
        lines[i].function = function_id(writer, places[i]);
        lines[i].line = places[i]->line;
        list[count - 1 - i] = &lines[i];
    }
    location.id = id;
    location.address = innermost->offset_bytes == -1 ? 0 : innermost->offset_bytes;
    location.mapping = mapping_id(writer, innermost, location.address);
    location.lines = list;
    location.n_lines = count;
    EMIT_ONE(writer, locations, &location);
}

/* A location is known by its innermost place and the location that this is inlined in. */
static uint64_t location_id(struct writer *writer, struct place *const *places, size_t count)
{
    uint64_t id = 0;

    for (size_t i = 0; i < count; i++) {
        if (number_pair(writer->locations, (struct pair){ (intptr_t)places[i], id }, &id))
            emit_location(writer, id, places, i + 1);
    }
    return id;
}

/* Innermost first. The outermost is made first, since pprof takes mapping 1 for the program. */
static void list_locations(struct writer *writer, const struct call *stack, GArray *ids)
{
    static struct place incomplete = { .name = PROFILE_INCOMPLETE };
    g_autoptr(GPtrArray) list = g_ptr_array_new();

    call_list_places(stack, list);
    if (!stack->is_complete)
        g_ptr_array_insert(list, 0, &incomplete);
    struct place **places = (struct place **)list->pdata;

    for (size_t first = 0, end = 1; first < list->len; first = end++) {
        while (end < list->len && places[end]->is_inlined && places[first] != &incomplete)
            end++;
        uint64_t id = location_id(writer, places + first, end - first);

        g_array_prepend_val(ids, id);
    }
}

static void fill_label(struct writer *writer, Pprof__Label *out, const struct profile_label *label)
{
    g_autofree char *text = profile_label_text(label);

    pprof__label__init(out);
    out->name_text = text_index(writer, label->column->name);
    if (label->column->type == TYPE_INTEGER) {
        out->number = label->value.integer;
        /* pprof drops a 0 that has no unit. */
        out->unit_text = out->name_text;
    } else {
        out->value_text = text_index(writer, text);
    }
}

static void emit_sample(struct writer *writer, const struct profile_row *row)
{
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    Pprof__Label labels[DIMENSIONS], *list[DIMENSIONS];
    int64_t amounts[] = { row->samples, row->cpu_ns };

    list_locations(writer, row->stack, ids);
    for (size_t i = 0; i < row->label_count; i++)
        fill_label(writer, list[i] = &labels[i], &row->labels[i]);
    sample.locations = (uint64_t *)ids->data;
    sample.n_locations = ids->len;
    sample.amounts = amounts;
    sample.n_amounts = G_N_ELEMENTS(amounts);
    sample.labels = list;
    sample.n_labels = row->label_count;
    EMIT_ONE(writer, samples, &sample);
}

static void emit_heading(struct writer *writer, int64_t period_ns)
{
    const struct scope *scope = writer->reading->scope;
    const json_t *notes = writer->reading->notes;
    Pprof__Quantity samples = PPROF__QUANTITY__INIT, cpu = PPROF__QUANTITY__INIT;
    Pprof__Profile heading = PPROF__PROFILE__INIT;

    samples.name_text = text_index(writer, "samples");
    samples.unit_text = text_index(writer, "count");
    cpu.name_text = text_index(writer, "cpu");
    cpu.unit_text = text_index(writer, "nanoseconds");
    heading.quantities = (Pprof__Quantity *[]){ &samples, &cpu };
    heading.n_quantities = 2;
    heading.period_quantity = &cpu;
    heading.period = period_ns;
    heading.start_ns = scope->wanted_from_ns;
    heading.span_ns = MAX(scope->wanted_to_ns - scope->wanted_from_ns, 0);
    emit(writer, &heading);
    for (size_t i = 0; i < json_array_size(notes); i++)
        EMIT_ONE(writer, comments_text,
                 text_index(writer, json_string_value(json_array_get(notes, i))));
}

static void emit_all(struct writer *writer, const struct profile *profile)
{
    int64_t samples = 0, sampled_ns = 0;
    struct profile_row row;

    text_index(writer, "");
    for (size_t i = 0; i < profile->row_count && !writer->reading->error; i++) {
        profile_read_row(profile, i, &row);
        emit_sample(writer, &row);
        add_saturating(&samples, row.samples);
        add_saturating(&sampled_ns, row.samples ? row.cpu_ns : 0);
        reading_check_time(writer->reading);
    }
    EACH_POINTER (Pprof__Mapping, mapping, writer->mappings)
        EMIT_ONE(writer, mappings, mapping);
    emit_heading(writer, samples > 0 ? sampled_ns / samples : 0);
    compress_packed(writer, Z_FINISH);
}

void pprof_write(GString *out, const struct profile *profile)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    g_autoptr(GHashTable) texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
    g_autoptr(GHashTable) locations = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
    g_autoptr(GHashTable) mappings_by_module = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) mappings = g_ptr_array_new_with_free_func(g_free);
    struct writer writer = {
        .reading = profile->reading,
        .out = out,
        .packed = packed,
        .texts = texts,
        .functions = functions,
        .locations = locations,
        .mappings_by_module = mappings_by_module,
        .mappings = mappings,
    };

    if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        reading_fail(profile->reading, ERROR_FAILED, "cannot start gzip: out of memory");
        return;
    }
    emit_all(&writer, profile);
    deflateEnd(&writer.gzip);
}
