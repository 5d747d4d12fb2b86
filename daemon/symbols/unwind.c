#include "symbols/unwind.h"

#include "symbols/step.h"

/* Serials of mappings, for code that may be one process's own, are kept apart from those of files.
 */
#define KEY_OF_MAPPING (UINT64_C(1) << 63)
/* The kernel's default for kernel.perf_event_max_stack, less the sampled frame. */
#define KERNEL_RETURNS_MAX 126
#define NO_LINK SIZE_MAX

struct walk {
    const struct capture *capture;
    struct cursor cursor;
    uint64_t first_link; /* the sampled frame pointer */
    /* Beyond the copy: the linked return that the frame pointer leads to. Until then NO_LINK. */
    size_t link;
    bool is_exact;
};

static bool add_frame(struct trace *trace, struct mapping *mapping, uint64_t address,
                      const struct code *code)
{
    if (trace->depth == STACK_FRAMES_MAX)
        return false;
    struct frame *frame = &trace->frames[trace->depth];

    *frame = (struct frame){ mapping, address };
    trace->keys[trace->depth++] =
        (struct frame_key){ code && code->cfi ? code->serial : KEY_OF_MAPPING | mapping->serial,
                            frame_offset_bytes(frame) };
    return true;
}

static void start_walk(struct walk *walk, const struct capture *capture)
{
    static const uint8_t order[REGISTERS] = { REGISTERS_PERF_ORDER };
    struct cursor *cursor = &walk->cursor;

    for (size_t i = 0; i < REGISTERS; i++)
        cursor->values[order[i]] = capture->registers.at[i];
    cursor->known = (UINT64_C(1) << REGISTERS) - 1;
    cursor->stack_start = cursor->values[REGISTER_SP];
    cursor->stack = capture->stack;
    walk->capture = capture;
    walk->first_link = cursor->values[REGISTER_FP];
    walk->link = NO_LINK;
    walk->is_exact = true;
}

/* Whether the function keeps its caller's frame pointer just below its return address, and its own
 * frame pointer on that pair. Arm's compilers do that wherever they save the two together, without
 * saying so. */
static bool has_frame_record(const struct rule *rule)
{
    int saved_bytes = rule_saved_bytes(rule, REGISTER_FP);

    return rule->kind == RULE_PLAIN && saved_bytes &&
           rule_saved_bytes(rule, REGISTER_RETURN) == saved_bytes + 8 &&
           (rule->cfa_register == REGISTER_FP ? rule->cfa_bytes == -saved_bytes
                                              : REGISTERS_MACHINE == EM_AARCH64);
}

/* How many links the kernel had followed when it came to this frame's record, if it did. */
static size_t find_link(const struct walk *walk, const struct rule *rule)
{
    const struct cursor *cursor = &walk->cursor;
    uint64_t record, link = walk->first_link;
    uint64_t return_slot = cursor->values[rule->cfa_register] + rule->cfa_bytes +
                           rule_saved_bytes(rule, REGISTER_RETURN);

    if (!cursor_get(cursor, REGISTER_FP, &record) || record + 8 != return_slot)
        return NO_LINK;
    for (size_t i = 0; i < walk->capture->linked_returns.count; i++) {
        if (link == record)
            return i;
        if (!cursor_read(cursor, link, &link))
            break;
    }
    return NO_LINK;
}

/* The kernel follows frame pointers through the whole stack, but cannot know which functions keep
 * one. Its returns hold for as long as the rules say that each does. */
static enum step step_by_link(struct walk *walk, const struct rule *rule)
{
    const struct words *returns = &walk->capture->linked_returns;

    if (!has_frame_record(rule))
        return STEP_FAILED;
    if (walk->link == NO_LINK)
        walk->link = find_link(walk, rule);
    if (walk->link >= returns->count)
        return STEP_FAILED;
    walk->cursor.values[REGISTER_PC] = returns->at[walk->link++] & REGISTERS_ADDRESS_MASK;
    return STEP_RETURNED;
}

static enum step take_step(struct walk *walk, const struct rule *rule, const struct code *code,
                           uint64_t offset_bytes)
{
    enum step step = STEP_FAILED;

    if (walk->link != NO_LINK) {
        step = STEP_TOO_FAR;
    } else if (rule->kind == RULE_PLAIN) {
        step = step_plain(&walk->cursor, rule, walk->is_exact);
    } else if (rule->kind == RULE_EXPRESSED) {
        Dwarf_Frame *frame = cfi_frame(code->cfi, offset_bytes, NULL);

        step = frame ? step_expressed(&walk->cursor, frame, walk->is_exact) : STEP_FAILED;
        free(frame);
    } else if (rule->kind == RULE_SIGRETURN) {
        step = step_sigreturn(&walk->cursor);
    }
    return step == STEP_TOO_FAR ? step_by_link(walk, rule) : step;
}

static void walk_user_part(const struct unwinder *unwinder, struct walk *walk,
                           const struct whereabouts *where, struct trace *trace)
{
    const struct code *code = NULL;
    struct mapping *known = NULL;

    for (bool is_leaf = !walk->capture->is_in_kernel;; is_leaf = false) {
        /* A call can be the last instruction of its function. */
        struct frame frame = { .address = walk->cursor.values[REGISTER_PC] - !walk->is_exact };

        frame.mapping = address_space_find(where->space, frame.address);
        if (!frame.mapping)
            return;
        if (frame.mapping != known)
            code = unwinder->find_code(unwinder->data, frame.mapping, where->pid, frame.address);
        known = frame.mapping;
        if (!is_leaf && !add_frame(trace, frame.mapping, frame.address, code))
            return;
        if (!code) {
            trace->awaited = frame.mapping;
            return;
        }
        const struct rule *rule = rules_find(unwinder->rules, code, frame_offset_bytes(&frame));

        evidence_add(&trace->evidence, &walk->cursor, rule);
        enum step step = take_step(walk, rule, code, frame_offset_bytes(&frame));

        trace->is_complete = rule->kind == RULE_FIRST;
        if (step == STEP_FAILED)
            return;
        /* A signal handler returns to the start of a function that never called it. */
        if (step == STEP_INTERRUPTED && !walk->is_exact)
            trace->frames[trace->depth - 1].address++;
        walk->is_exact = step == STEP_INTERRUPTED;
        if (is_leaf && !walk->is_exact && walk->link == NO_LINK) {
            evidence_start(&trace->evidence, &walk->cursor, address_space_serial(where->space));
            trace->known = shortcuts_find(unwinder->shortcuts, &trace->evidence, &walk->cursor);
            if (trace->known)
                return;
        }
    }
}

void unwind(const struct unwinder *unwinder, const struct capture *capture,
            const struct whereabouts *where, struct trace *trace)
{
    const struct words *returns = &capture->kernel_returns;
    struct walk walk;

    trace->depth = 0;
    trace->is_complete = false;
    trace->awaited = NULL;
    trace->known = NULL;
    trace->evidence.is_whole = false;
    for (size_t i = 0; i < returns->count; i++)
        add_frame(trace, where->kernel, returns->at[i] - 1, NULL);
    /* With frames missing from the kernel's part, the user's would seem to call what is left. */
    if (returns->count >= KERNEL_RETURNS_MAX)
        return;
    if (capture->registers.count) {
        start_walk(&walk, capture);
        walk_user_part(unwinder, &walk, where, trace);
    } else {
        trace->is_complete = !capture->has_user_part && !where->space && returns->count;
    }
}
