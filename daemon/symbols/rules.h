/* Says how to get from a frame to its caller. One cache serves every process that maps a file, and
 * libdw fills it. */
#pragma once

#include "model/registers.h"
#include "symbols/binaries.h"

enum rule_kind {
    RULE_NONE,      /* nothing describes this code */
    RULE_FIRST,     /* it has no caller */
    RULE_PLAIN,     /* the fields below are all there is to it */
    RULE_EXPRESSED, /* it takes libdw's frame to apply */
    RULE_SIGRETURN, /* the stack holds the kernel's signal frame, and no table says so */
};

struct rule {
    uint8_t kind;
    /* The canonical frame address, which is the caller's stack pointer. */
    uint8_t cfa_register;
    /* From there to each of REGISTERS_KEPT, or 0 for one that still has the caller's value. */
    int16_t saved_bytes[REGISTERS_KEPT_COUNT];
    int32_t cfa_bytes;
};

/* For one of REGISTERS_KEPT. */
static inline int rule_saved_bytes(const struct rule *rule, unsigned number)
{
    static const uint8_t kept[] = { REGISTERS_KEPT };
    size_t i = 0;

    while (kept[i] != number)
        i++;
    return rule->saved_bytes[i];
}

struct rules;

struct rules *rules_new(void);
void rules_free(struct rules *rules);

/* The rule lasts until the next call. */
const struct rule *rules_find(struct rules *rules, const struct code *code, uint64_t offset_bytes);
