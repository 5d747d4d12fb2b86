#include "symbols/step.h"

#include "symbols/expression.h"

static const uint8_t kept[] = { REGISTERS_KEPT };

static uint64_t kept_mask(void)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++)
        mask |= UINT64_C(1) << kept[i];
    return mask;
}

/* Compilers do not say when an epilogue has popped a register: its slot just comes to lie below
 * the stack pointer, and it has the caller's value again. */
static bool is_popped(const struct cursor *cursor, uint64_t address, bool is_exact)
{
    return is_exact && address < cursor->values[REGISTER_SP];
}

/* A caller's frame lies above its callee's, which also ends every walk. Only a function that was
 * interrupted, on a machine that returns through a register, can have none. */
static bool is_above(const struct cursor *cursor, uint64_t cfa, bool is_exact)
{
    return cfa >= cursor->values[REGISTER_SP] + !(is_exact && REGISTER_RETURN != REGISTER_PC);
}

static enum step go_to_caller(struct cursor *cursor, uint64_t cfa, uint64_t return_address)
{
    cursor->known &= kept_mask();
    cursor_forget(cursor, REGISTER_RETURN);
    cursor_set(cursor, REGISTER_SP, cfa);
    cursor_set(cursor, REGISTER_PC, return_address & REGISTERS_ADDRESS_MASK);
    return STEP_RETURNED;
}

enum step step_plain(struct cursor *cursor, const struct rule *rule, bool is_exact)
{
    const size_t last = G_N_ELEMENTS(kept) - 1;
    uint64_t cfa, value, return_address;

    if (!cursor_get(cursor, rule->cfa_register, &cfa))
        return STEP_FAILED;
    cfa += rule->cfa_bytes;
    if (!is_above(cursor, cfa, is_exact))
        return STEP_FAILED;
    if (rule->saved_bytes[last]) {
        if (!cursor_read(cursor, cfa + rule->saved_bytes[last], &return_address))
            return STEP_TOO_FAR;
    } else if (REGISTER_RETURN == REGISTER_PC ||
               !cursor_get(cursor, REGISTER_RETURN, &return_address)) {
        return STEP_FAILED;
    }
    for (size_t i = 0; i < last; i++) {
        uint64_t address = cfa + rule->saved_bytes[i];

        if (!rule->saved_bytes[i])
            continue;
        if (cursor_read(cursor, address, &value))
            cursor_set(cursor, kept[i], value);
        else if (!is_popped(cursor, address, is_exact))
            cursor_forget(cursor, kept[i]);
    }
    return go_to_caller(cursor, cfa, return_address);
}

/* Sets one of the caller's registers, which start as the callee's. */
static void restore(struct cursor *caller, const struct cursor *callee, Dwarf_Frame *frame,
                    unsigned number, uint64_t cfa, bool is_exact)
{
    Dwarf_Op own[3], *ops;
    size_t count;
    uint64_t value;

    if (dwarf_frame_register(frame, (int)number, own, &ops, &count) == 0 && !count &&
        number != REGISTER_PC)
        return;
    enum expressed found = expression_evaluate(ops, count, callee, cfa, &value);

    if (found == EXPRESSED_VALUE ||
        (found == EXPRESSED_ADDRESS && cursor_read(callee, value, &value)))
        cursor_set(caller, number, value);
    else if (found != EXPRESSED_ADDRESS || number == REGISTER_RETURN ||
             !is_popped(callee, value, is_exact))
        cursor_forget(caller, number);
}

enum step step_expressed(struct cursor *cursor, Dwarf_Frame *frame, bool is_exact)
{
    const struct cursor callee = *cursor;
    Dwarf_Op *ops;
    size_t count;
    uint64_t cfa, return_address;
    bool is_signal;
    int return_number = dwarf_frame_info(frame, NULL, NULL, &is_signal);

    if (dwarf_frame_cfa(frame, &ops, &count) ||
        expression_evaluate(ops, count, &callee, 0, &cfa) == EXPRESSED_NOTHING)
        return STEP_FAILED;
    for (unsigned number = 0; number < REGISTERS; number++)
        restore(cursor, &callee, frame, number, cfa, is_exact);
    if (!cursor_get(cursor, return_number, &return_address))
        return STEP_FAILED;
    if (!is_signal) {
        /* vfork() takes its return address off the stack. */
        return cfa >= callee.values[REGISTER_SP] + !is_exact
                   ? go_to_caller(cursor, cfa, return_address)
                   : STEP_FAILED;
    }
    /* The handler may have had a stack of its own, so this one can lie anywhere. */
    cursor_set(cursor, REGISTER_SP, cfa);
    cursor_set(cursor, REGISTER_PC, return_address);
    return STEP_INTERRUPTED;
}

enum step step_sigreturn(struct cursor *cursor)
{
    /* Past the siginfo_t, the start of the ucontext_t, and the fault's address. */
    uint64_t saved = cursor->values[REGISTER_SP] + 128 + 176 + 8;

    for (unsigned i = 0; i < REGISTERS; i++, saved += sizeof saved) {
        uint64_t value;

        if (!cursor_read(cursor, saved, &value))
            return STEP_FAILED;
        cursor_set(cursor, i, value);
    }
    return STEP_INTERRUPTED;
}
