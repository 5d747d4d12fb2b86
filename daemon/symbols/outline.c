#include "symbols/outline.h"

#include <dwarf.h>

#include "symbols/spans.h"

#define DEPTH_MAX 1024

/* An entry whose children are being walked. */
struct level {
    uint8_t *scope; /* the entry, if it is one */
    uint32_t call;
    bool is_discarded;
};

bool outline_add_code(GArray *spans, Dwarf_Die *entry, uint32_t value, struct effort *effort)
{
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (!effort_spend(effort, 2 * sizeof(struct span)))
            return false;
        spans_add(spans, start, end, value);
    }
    return true;
}

/* The ranges of its calls count from address 0, and so may reach into real code. */
static bool is_discarded(Dwarf_Die *function)
{
    Dwarf_Addr start;

    return dwarf_lowpc(function, &start) == 0 && (start <= 1 || start >= UINT64_MAX - 1);
}

/* Gives what the entry's children inherit. */
static struct level visit(struct outline *outline, Dwarf_Die *entry, struct level outer,
                          struct effort *effort)
{
    struct level level = { NULL, outer.call, outer.is_discarded };

    switch (dwarf_tag(entry)) {
    case DW_TAG_inlined_subroutine:
        if (!level.is_discarded && effort_spend(effort, 2 * sizeof(struct outline_call))) {
            g_array_append_vals(outline->calls, &(struct outline_call){ entry->addr, outer.call },
                                1);
            level.call = outline->calls->len;
            outline_add_code(outline->code, entry, level.call, effort);
        }
        return level;
    case DW_TAG_subprogram:
        return (struct level){ entry->addr, 0, is_discarded(entry) };
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        level.scope = entry->addr;
        return level;
    default:
        return level;
    }
}

/* Goes through the entries in their order, since asking libdw for the sibling of a parent would
 * have it walk the children again. A scope is kept only if a function is declared in it. */
static bool walk(struct outline *outline, Dwarf_Die *unit, struct effort *effort)
{
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    g_autofree struct level *levels = g_new(struct level, DEPTH_MAX);
    uint8_t *last_function = NULL;
    Dwarf_Die entry, next;
    int depth = 0;

    levels[0] = (struct level){ 0 };
    if (dwarf_child(unit, &entry) != 0)
        return true;
    while (effort_spend(effort, 0) && depth + 1 < DEPTH_MAX) {
        struct level level = visit(outline, &entry, levels[depth], effort);

        if (dwarf_tag(&entry) == DW_TAG_subprogram)
            last_function = entry.addr;
        if (dwarf_child(&entry, &next) == 0) {
            levels[++depth] = level;
            entry = next;
            continue;
        }
        int status = dwarf_siblingof(&entry, &next);

        if (status == 0) {
            entry = next;
            continue;
        }
        if (status < 0 || !next.addr)
            return status > 0;
        /* Each zero byte ends a level. At the unit's end, libdw finds another unit or none. */
        uint8_t *at = next.addr;

        for (; !*at; at++, depth--) {
            if (!depth)
                return true;
            if (levels[depth].scope && levels[depth].scope < last_function &&
                effort_spend(effort, 2 * sizeof(struct span)))
                spans_add(outline->scopes, (uintptr_t)levels[depth].scope + 1, (uintptr_t)at, 0);
            if (!dwarf_die_addr_die(dwarf, at + 1, &entry) || entry.cu != unit->cu)
                return true;
        }
    }
    return false;
}

bool outline_read(struct outline *outline, Dwarf_Die *unit, struct effort *effort)
{
    *outline = (struct outline){ g_array_new(false, false, sizeof(struct outline_call)),
                                 spans_new(), spans_new() };
    bool is_whole = walk(outline, unit, effort) && !effort->is_spent;

    if (!is_whole) {
        g_array_set_size(outline->code, 0);
        g_array_set_size(outline->scopes, 0);
    }
    spans_index(outline->code);
    spans_index(outline->scopes);
    return is_whole;
}

void outline_clear(struct outline *outline)
{
    g_array_unref(outline->calls);
    g_array_unref(outline->code);
    g_array_unref(outline->scopes);
}

static const struct outline_call *call_numbered(const struct outline *outline, uint32_t number)
{
    return number ? &g_array_index(outline->calls, struct outline_call, number - 1) : NULL;
}

const struct outline_call *outline_call_at(const struct outline *outline, uint64_t address)
{
    const struct span *span = spans_find(outline->code, address);

    return call_numbered(outline, span ? span->value : 0);
}

const struct outline_call *outline_caller(const struct outline *outline,
                                          const struct outline_call *call)
{
    return call_numbered(outline, call->caller);
}

void *outline_scope_of(const struct outline *outline, const Dwarf_Die *entry)
{
    const struct span *span = spans_find(outline->scopes, (uintptr_t)entry->addr);

    return span ? (void *)(uintptr_t)(span->start - 1) : NULL;
}
