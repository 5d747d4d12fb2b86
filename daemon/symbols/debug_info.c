/* Learns at first only which unit covers which addresses, and parses a unit when it is needed.
 * dwarf_get_units() and dwarf_cu_info() are avoided, since they open .dwo files. */
#include "symbols/debug_info.h"

#include <dwarf.h>

#include "model/units.h"
#include "symbols/demangle.h"
#include "symbols/lines.h"
#include "symbols/outline.h"
#include "symbols/spans.h"

/* CPU time: for loading a file, as much again for all look-ups in it, and for one of those. */
#define FILE_NS (5 * NS_PER_S)
#define LOOK_UP_NS NS_PER_S
/* About what libdw allocates. */
#define UNIT_BYTES 1536
#define ABBREVIATION_BYTES 64
#define ARANGES_GROWTH 8
/* Two hash tables' slots. */
#define TEXT_OVERHEAD_BYTES 64
#define REFERENCES_MAX 8
#define SCOPES_MAX 16

struct unit {
    struct outline outline;
    bool is_outlined;
    struct lines *lines; /* NULL until an address falls in it */
    GHashTable *paths;   /* by the number of the file */
};

struct debug_info {
    struct debug_sections own, common;
    struct effort effort;
    GArray *code;      /* spans, with the offset of a unit's entry */
    GHashTable *units; /* by Dwarf_CU * */
    GHashTable *names; /* by the place of a function's entry */
    GStringChunk *texts;
};

static void unit_free(void *data)
{
    g_autofree struct unit *unit = data;

    outline_clear(&unit->outline);
    lines_free(unit->lines);
    g_hash_table_unref(unit->paths);
}

/* libdw keeps a copy of a table for each unit that uses it, and may read it at any call. */
static size_t abbreviations_bytes(struct input table)
{
    size_t before_bytes = table.left_bytes, count = 0;

    for (; input_varying(&table, false); count++) {
        uint64_t name, form;

        input_varying(&table, false);
        input_take(&table, 1);
        do {
            name = input_varying(&table, false);
            form = input_varying(&table, false);
            if (form == DW_FORM_implicit_const)
                input_varying(&table, true);
        } while (name || form);
    }
    return MAX(count * ABBREVIATION_BYTES, before_bytes - table.left_bytes);
}

/* Appends the offsets of the units' entries, as Dwarf_Off. */
static bool list_units(const struct debug_sections *sections, struct effort *effort, GArray *units)
{
    Dwarf_Off next, table;
    size_t header_bytes;

    for (Dwarf_Off at = 0;
         !dwarf_nextcu(sections->dwarf, at, &next, &header_bytes, &table, NULL, NULL) && next > at;
         at = next) {
        if (!effort_spend(effort, UNIT_BYTES + abbreviations_bytes(input_from(
                                                   sections->bytes[DEBUG_ABBREV], table))))
            return false;
        g_array_append_vals(units, &(Dwarf_Off){ at + header_bytes }, 1);
    }
    return true;
}

/* Adds what .debug_aranges has, and to `listed` the units that it speaks of. */
static void take_aranges(struct debug_info *info, GHashTable *listed)
{
    Dwarf_Aranges *ranges;
    size_t count;

    if (!effort_spend(&info->effort, ARANGES_GROWTH * info->own.bytes[DEBUG_ARANGES].left_bytes) ||
        dwarf_getaranges(info->own.dwarf, &ranges, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size_bytes;
        Dwarf_Off unit;

        if (dwarf_getarangeinfo(dwarf_onearange(ranges, i), &start, &size_bytes, &unit))
            continue;
        spans_add(info->code, start, start + size_bytes, unit);
        g_hash_table_add(listed, GSIZE_TO_POINTER(unit));
    }
}

/* Clang writes no .debug_aranges, and a program may have units of several compilers. */
static bool map_code(struct debug_info *info)
{
    g_autoptr(GArray) units = g_array_new(false, false, sizeof(Dwarf_Off));
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);

    if (info->common.dwarf) {
        if (!list_units(&info->common, &info->effort, units))
            return false;
        dwarf_setalt(info->own.dwarf, info->common.dwarf);
        g_array_set_size(units, 0);
    }
    if (!list_units(&info->own, &info->effort, units))
        return false;
    take_aranges(info, listed);
    for (guint i = 0; i < units->len && effort_spend(&info->effort, 0); i++) {
        Dwarf_Off offset = g_array_index(units, Dwarf_Off, i);
        Dwarf_Die unit;

        if (dwarf_offdie(info->own.dwarf, offset, &unit) &&
            !g_hash_table_contains(listed, GSIZE_TO_POINTER(offset)))
            outline_add_code(info->code, &unit, offset, &info->effort);
    }
    spans_index(info->code);
    return !info->effort.is_spent;
}

struct debug_info *debug_info_load(struct elf_file *file, struct elf_file *common,
                                   struct share *share)
{
    struct debug_info *info = g_new(struct debug_info, 1);
    size_t before_bytes = share_size_bytes(share);

    *info = (struct debug_info){
        .effort = { share, .left_ns = FILE_NS },
        .code = spans_new(),
        .units = g_hash_table_new_full(NULL, NULL, NULL, unit_free),
        .names = g_hash_table_new(NULL, NULL),
        .texts = g_string_chunk_new(4096),
    };
    if (debug_sections_load(&info->own, file, share)) {
        if (common)
            debug_sections_load(&info->common, common, share);
        effort_begin(&info->effort, FILE_NS);
        if (map_code(info))
            return info;
    }
    debug_info_free(info);
    share_give_back(share, share_size_bytes(share) - before_bytes);
    return NULL;
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    g_array_unref(info->code);
    g_hash_table_unref(info->units);
    g_hash_table_unref(info->names);
    g_string_chunk_free(info->texts);
    debug_sections_clear(&info->own);
    debug_sections_clear(&info->common);
    g_free(info);
}

static struct unit *unit_of(struct debug_info *info, Dwarf_Die *entry)
{
    struct unit *unit = g_hash_table_lookup(info->units, entry->cu);
    Dwarf_Die root;

    if (unit || !dwarf_diecu(entry, &root, NULL, NULL) || !effort_spend(&info->effort, UNIT_BYTES))
        return unit;
    unit = g_new(struct unit, 1);
    *unit = (struct unit){ .paths = g_hash_table_new(NULL, NULL) };
    unit->is_outlined = outline_read(&unit->outline, &root, &info->effort);
    g_hash_table_insert(info->units, entry->cu, unit);
    return unit;
}

/* Takes the text over. */
static const char *remember(struct debug_info *info, GHashTable *table, void *key, char *text)
{
    g_autofree char *owned = text;

    if (!owned || !effort_spend(&info->effort, strlen(owned) + TEXT_OVERHEAD_BYTES))
        return NULL;
    char *kept = g_string_chunk_insert_const(info->texts, owned);

    g_hash_table_insert(table, key, kept);
    return kept;
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* From a use or a definition, towards the declaration. */
static bool follow_reference(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;

    if (!dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute)
                               ?: dwarf_attr(entry, DW_AT_specification, &attribute),
                           &target))
        return false;
    *entry = target;
    return true;
}

/* C's linkage names are aliases like __GI_read, which say less than the name. */
static char *demangled_name(Dwarf_Die *entry)
{
    const char *linkage =
        text_of(entry, DW_AT_linkage_name) ?: text_of(entry, DW_AT_MIPS_linkage_name);

    return linkage ? demangle_if_mangled(linkage) : NULL;
}

static bool move_to_scope(struct debug_info *info, Dwarf_Die *entry)
{
    for (int i = 0; i < REFERENCES_MAX && follow_reference(entry); i++)
        continue;
    const struct unit *unit = unit_of(info, entry);
    void *scope = unit ? outline_scope_of(&unit->outline, entry) : NULL;

    return scope && dwarf_die_addr_die(dwarf_cu_getdwarf(entry->cu), scope, entry);
}

/* GCC gives no linkage name to static functions, lambdas and Fortran's internal procedures. */
static char *qualified_name(struct debug_info *info, Dwarf_Die entry)
{
    g_autoptr(GString) name = g_string_new(NULL);

    for (int depth = 0; depth < SCOPES_MAX && name->len < DEMANGLE_MAX_BYTES; depth++) {
        g_autofree char *whole = demangled_name(&entry);
        const char *part = whole ?: text_of(&entry, DW_AT_name);

        if (!part && !depth)
            return NULL;
        if (!part)
            part = dwarf_tag(&entry) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
        g_string_prepend(name, depth ? "::" : "");
        g_string_prepend_len(name, part, strnlen(part, DEMANGLE_MAX_BYTES + 1));
        if (whole || !move_to_scope(info, &entry))
            break;
    }
    return demangle_printable(name);
}

static const char *name_of(struct debug_info *info, Dwarf_Die call)
{
    follow_reference(&call);
    return g_hash_table_lookup(info->names, call.addr)
               ?: remember(info, info->names, call.addr, qualified_name(info, call));
}

static struct debug_place place_in(struct debug_info *info, struct unit *unit, uint32_t file,
                                   uint32_t line)
{
    void *key = GUINT_TO_POINTER(file);
    const char *source = !line ? NULL
                               : g_hash_table_lookup(unit->paths, key)
                                     ?: remember(info, unit->paths, key, lines_path(unit->lines, file));

    return (struct debug_place){ NULL, source, source ? line : 0 };
}

static uint32_t number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;

    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? 0 : number;
}

static unsigned find_in_unit(struct debug_info *info, Dwarf_Die *root, uint64_t address,
                             struct debug_place *places)
{
    struct unit *unit = unit_of(info, root);
    uint32_t file = 0;
    unsigned count = 0;
    Dwarf_Die entry;

    /* A unit that is damaged or too large is not trusted for its lines either. */
    if (!unit || !unit->is_outlined)
        return 0;
    if (!unit->lines)
        unit->lines = lines_read(&info->own, root, &info->effort);
    uint32_t line = lines_find(unit->lines, address, &file);

    places[0] = place_in(info, unit, file, line);
    for (const struct outline_call *call = outline_call_at(&unit->outline, address);
         call && effort_spend(&info->effort, 0) &&
         dwarf_die_addr_die(info->own.dwarf, call->entry, &entry);
         call = outline_caller(&unit->outline, call)) {
        places[count].function = name_of(info, entry);
        /* A call without a name, or past the limit, counts as its caller's code. */
        count += places[count].function && count + 1 < DEBUG_INFO_PLACES_MAX;
        places[count] = place_in(info, unit, number_of(&entry, DW_AT_call_file),
                                 number_of(&entry, DW_AT_call_line));
    }
    return info->effort.is_spent || (!count && !places[0].line) ? 0 : count + 1;
}

unsigned debug_info_find(struct debug_info *info, uint64_t address,
                         struct debug_place places[DEBUG_INFO_PLACES_MAX])
{
    const struct span *span = spans_find(info->code, address);
    Dwarf_Die root;

    if (!span || !dwarf_offdie(info->own.dwarf, span->value, &root))
        return 0;
    effort_begin(&info->effort, LOOK_UP_NS);
    unsigned count = find_in_unit(info, &root, address, places);

    effort_end(&info->effort);
    return count;
}
