#include "symbols/stubs.h"

#include <string.h>

#include "symbols/table.h"

#if defined(__x86_64__)
#define CALL_PUSHES_BYTES 8
/* A lazily bound stub goes on to push its number, which ends here. */
#define STUB_JUMP_BYTES 11
#else
#define CALL_PUSHES_BYTES 0
#define STUB_JUMP_BYTES UINT64_MAX
#endif

/* For code that has done nothing to the stack since it was called. */
static struct rule just_called(void)
{
    struct rule rule = { RULE_PLAIN, REGISTER_SP, .cfa_bytes = CALL_PUSHES_BYTES };

    rule.saved_bytes[REGISTERS_KEPT_COUNT - 1] = -CALL_PUSHES_BYTES;
    return rule;
}

struct rule stubs_rule(const struct code *code, uint64_t offset_bytes)
{
    uint64_t start = 0;
    const char *symbol = code->image ? image_symbol_at(code->image, offset_bytes, &start) : NULL;

    if (symbol && g_str_has_suffix(symbol, TABLE_STUB_SUFFIX) &&
        offset_bytes - start < STUB_JUMP_BYTES)
        return just_called();
    /* The dynamic loader's. */
    if (code->cfi && cfi_is_at_entry(code->cfi, offset_bytes))
        return (struct rule){ RULE_FIRST };
    return (struct rule){ RULE_NONE };
}
