#include "symbols/rules.h"

#include <dwarf.h>

#define SLOT_BITS 14
#define BLOCK_BYTES 256

struct slot {
    uint64_t serial, offset_bytes;
    uint32_t size_bytes; /* for which it holds */
    struct rule rule;
};

/* A rule simply replaces the one in its slot, so nothing needs to be done when a file goes. */
struct rules {
    struct slot slots[1 << SLOT_BITS];
};

struct rules *rules_new(void)
{
    return g_new0(struct rules, 1);
}

void rules_free(struct rules *rules)
{
    g_free(rules);
}

/* libdw's spelling of "saved at an offset from the canonical frame address". */
static bool is_near_cfa(const Dwarf_Op *ops, size_t count)
{
    return count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
           (int64_t)ops[1].number == (int16_t)ops[1].number;
}

static struct rule condense(Dwarf_Frame *frame)
{
    static const uint8_t kept[] = { REGISTERS_KEPT };
    struct rule rule = { RULE_EXPRESSED };
    Dwarf_Op own[3], *ops;
    size_t count;
    bool is_signal;
    int return_number = dwarf_frame_info(frame, NULL, NULL, &is_signal);

    if (return_number < 0 || dwarf_frame_register(frame, return_number, own, &ops, &count))
        return (struct rule){ RULE_NONE };
    if (!count && ops)
        return (struct rule){ RULE_FIRST };
    if (is_signal || return_number != REGISTER_RETURN || dwarf_frame_cfa(frame, &ops, &count) ||
        count != 1 || ops->atom != DW_OP_bregx || ops->number >= REGISTERS ||
        (int64_t)ops->number2 != (int32_t)ops->number2)
        return rule;
    rule.cfa_register = ops->number;
    rule.cfa_bytes = (int32_t)ops->number2;
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (dwarf_frame_register(frame, kept[i], own, &ops, &count) ||
            (count && !is_near_cfa(ops, count)))
            return rule;
        rule.saved_bytes[i] = (int16_t)(count ? ops[1].number : 0);
    }
    rule.kind = RULE_PLAIN;
    return rule;
}

static struct rule rule_of_stub(enum stub stub)
{
    static const uint8_t kinds[] = { [STUB_NONE] = RULE_NONE,
                                     [STUB_FRAMELESS] = RULE_PLAIN,
                                     [STUB_ENTRY] = RULE_FIRST,
                                     [STUB_SIGRETURN] = RULE_SIGRETURN };
    const int pushed_bytes = REGISTER_RETURN == REGISTER_PC ? 8 : 0;
    struct rule rule = { kinds[stub], REGISTER_SP, .cfa_bytes = pushed_bytes };

    rule.saved_bytes[REGISTERS_KEPT_COUNT - 1] = (int16_t)-pushed_bytes;
    return rule;
}

static struct slot make_slot(const struct code *code, uint64_t offset_bytes)
{
    struct slot slot = { code->serial, offset_bytes, 1, { RULE_NONE } };
    uint64_t size_bytes = 1;

    if (!code->cfi)
        return slot;
    enum stub stub = cfi_stub(code->cfi, offset_bytes);
    /* Where Arm's kernels do describe the signal frame, they give only two of its registers. */
    Dwarf_Frame *frame =
        stub == STUB_SIGRETURN ? NULL : cfi_frame(code->cfi, offset_bytes, &size_bytes);

    slot.size_bytes = MIN(size_bytes, BLOCK_BYTES);
    slot.rule = frame ? condense(frame) : rule_of_stub(stub);
    free(frame);
    return slot;
}

static struct slot *slot_of(struct rules *rules, const struct code *code, uint64_t key)
{
    return &rules->slots[(key ^ code->serial << 40) * UINT64_C(0x9e3779b97f4a7c15) >>
                         (64 - SLOT_BITS)];
}

static bool holds(const struct slot *slot, const struct code *code, uint64_t offset_bytes)
{
    return slot->serial == code->serial && offset_bytes - slot->offset_bytes < slot->size_bytes;
}

/* Most of a function has one rule, so a block's slot serves nearly every sample in a hot loop, and
 * stays in the processor's cache. An address that it does not cover has a slot of its own. */
const struct rule *rules_find(struct rules *rules, const struct code *code, uint64_t offset_bytes)
{
    struct slot *block = slot_of(rules, code, offset_bytes | (BLOCK_BYTES - 1));

    if (holds(block, code, offset_bytes))
        return &block->rule;
    struct slot *own = slot_of(rules, code, ~offset_bytes);

    if (holds(own, code, offset_bytes))
        return &own->rule;
    struct slot made = make_slot(code, offset_bytes);
    bool is_ours = block->serial == code->serial &&
                   block->offset_bytes / BLOCK_BYTES == offset_bytes / BLOCK_BYTES;
    struct slot *slot = is_ours && block->size_bytes > made.size_bytes ? own : block;

    /* Otherwise two rules of one size in a block would put each other out for ever. */
    if (slot == block && is_ours && !holds(&made, code, block->offset_bytes))
        *slot_of(rules, code, ~block->offset_bytes) = *block;
    *slot = made;
    return &slot->rule;
}
