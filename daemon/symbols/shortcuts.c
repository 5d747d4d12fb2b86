#include "symbols/shortcuts.h"

#define SLOT_BITS 13
#define AGE_STEP_S 10

struct shortcut {
    struct stack *stack;
    struct evidence evidence;
};

struct shortcuts {
    int64_t aged_s;
    struct shortcut *slots[1 << SLOT_BITS];
};

void evidence_start(struct evidence *evidence, const struct cursor *cursor, uint64_t space_serial)
{
    evidence->is_whole = cursor_get(cursor, REGISTER_FP, &evidence->fp);
    evidence->needs_fp = false;
    evidence->count = evidence->fp_slot = 0;
    evidence->space_serial = space_serial;
    evidence->pc = cursor->values[REGISTER_PC];
    evidence->sp = cursor->values[REGISTER_SP];
}

static void add_word(struct evidence *evidence, const struct cursor *cursor, uint64_t address)
{
    struct word word = { address };

    evidence->is_whole &=
        evidence->count < SHORTCUT_WORDS_MAX && cursor_read(cursor, address, &word.value);
    if (evidence->is_whole)
        evidence->words[evidence->count++] = word;
}

void evidence_add(struct evidence *evidence, const struct cursor *cursor, const struct rule *rule)
{
    if (!evidence->is_whole || rule->kind == RULE_FIRST)
        return;
    evidence->is_whole = rule->kind == RULE_PLAIN &&
                         (rule->cfa_register == REGISTER_SP || rule->cfa_register == REGISTER_FP);
    if (!evidence->is_whole)
        return;
    uint64_t cfa = cursor->values[rule->cfa_register] + rule->cfa_bytes;

    if (rule->cfa_register == REGISTER_FP && evidence->fp_slot)
        add_word(evidence, cursor, evidence->fp_slot);
    else
        evidence->needs_fp |= rule->cfa_register == REGISTER_FP;
    add_word(evidence, cursor, cfa + rule_saved_bytes(rule, REGISTER_RETURN));
    if (rule_saved_bytes(rule, REGISTER_FP))
        evidence->fp_slot = cfa + rule_saved_bytes(rule, REGISTER_FP);
}

struct shortcuts *shortcuts_new(void)
{
    return g_new0(struct shortcuts, 1);
}

static void shortcut_free(struct shortcut *shortcut)
{
    stack_unref(shortcut->stack);
    g_free(shortcut);
}

static void forget(struct shortcuts *shortcuts)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shortcuts->slots); i++)
        g_clear_pointer(&shortcuts->slots[i], shortcut_free);
}

void shortcuts_free(struct shortcuts *shortcuts)
{
    forget(shortcuts);
    g_free(shortcuts);
}

static size_t slot_of(const struct evidence *evidence)
{
    return (evidence->pc ^ evidence->sp << 17 ^ evidence->space_serial << 40) *
               UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - SLOT_BITS);
}

struct stack *shortcuts_find(const struct shortcuts *shortcuts, const struct evidence *start,
                             const struct cursor *cursor)
{
    const struct shortcut *shortcut = shortcuts->slots[slot_of(start)];

    if (!shortcut || !start->is_whole)
        return NULL;
    const struct evidence *known = &shortcut->evidence;
    bool is_same = known->space_serial == start->space_serial && known->pc == start->pc &&
                   known->sp == start->sp && (!known->needs_fp || known->fp == start->fp);
    uint64_t difference = 0, value = 0;

    /* With no branch on a value, the processor waits for all of the words at once. */
    for (unsigned i = 0; is_same && i < known->count; i++) {
        is_same = cursor_read(cursor, known->words[i].address, &value);
        difference |= value ^ known->words[i].value;
    }
    return is_same && !difference ? shortcut->stack : NULL;
}

void shortcuts_add(struct shortcuts *shortcuts, const struct evidence *evidence,
                   struct stack *stack)
{
    if (!evidence->is_whole || !stack->is_complete)
        return;
    struct shortcut **slot = &shortcuts->slots[slot_of(evidence)];

    if (*slot)
        stack_unref((*slot)->stack);
    else
        *slot = g_new(struct shortcut, 1);
    (*slot)->stack = stack_ref(stack);
    memcpy(&(*slot)->evidence, evidence, offsetof(struct evidence, words[evidence->count]));
}

void shortcuts_age(struct shortcuts *shortcuts, int64_t time_s)
{
    if (time_s / AGE_STEP_S != shortcuts->aged_s / AGE_STEP_S)
        forget(shortcuts);
    shortcuts->aged_s = time_s;
}
