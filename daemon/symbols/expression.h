/* Evaluates the DWARF expressions of call frame information, which libdw only decodes. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/cursor.h"

enum expressed {
    EXPRESSED_NOTHING, /* it needs what was not captured, or is none that compilers write */
    EXPRESSED_ADDRESS,
    EXPRESSED_VALUE,
};

enum expressed expression_evaluate(const Dwarf_Op *ops, size_t count, const struct cursor *cursor,
                                   uint64_t cfa, uint64_t *result);
