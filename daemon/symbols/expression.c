#include "symbols/expression.h"

#include <dwarf.h>

/* There are no branches, so this bounds both the time and the depth. */
#define OPS_MAX 64

/* For an operation that takes nothing from the stack. */
static bool give(const Dwarf_Op *op, const struct cursor *cursor, uint64_t cfa, uint64_t *value)
{
    uint64_t base = 0, addend = op->number;
    bool is_given = true;

    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
        addend = op->atom - DW_OP_lit0;
    } else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
        is_given = cursor_get(cursor, op->atom - DW_OP_breg0, &base);
    } else if (op->atom == DW_OP_bregx) {
        is_given = cursor_get(cursor, op->number, &base);
        addend = op->number2;
    } else if (op->atom == DW_OP_call_frame_cfa) {
        addend = cfa;
    } else {
        is_given = op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts;
    }
    *value = base + addend;
    return is_given;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

enum expressed expression_evaluate(const Dwarf_Op *ops, size_t count, const struct cursor *cursor,
                                   uint64_t cfa, uint64_t *result)
{
    bool is_value = count && ops[count - 1].atom == DW_OP_stack_value, is_sound = count <= OPS_MAX;
    uint64_t stack[OPS_MAX];
    size_t depth = 0;

    if (count == 1 && ops->atom == DW_OP_regx)
        return cursor_get(cursor, ops->number, result) ? EXPRESSED_VALUE : EXPRESSED_NOTHING;
    for (const Dwarf_Op *op = ops; is_sound && op < ops + count - is_value; op++) {
        if (give(op, cursor, cfa, &stack[depth]))
            depth++;
        else if (depth && op->atom == DW_OP_deref)
            is_sound = cursor_read(cursor, stack[depth - 1], &stack[depth - 1]);
        else if (depth && op->atom == DW_OP_plus_uconst)
            stack[depth - 1] += op->number;
        else if (depth && op->atom == DW_OP_drop)
            depth--;
        else if (depth > 1 && combine(op->atom, &stack[depth - 2], stack[depth - 1]))
            depth -= 1;
        else
            is_sound = false;
    }
    if (!is_sound || !depth)
        return EXPRESSED_NOTHING;
    *result = stack[depth - 1];
    return is_value ? EXPRESSED_VALUE : EXPRESSED_ADDRESS;
}
