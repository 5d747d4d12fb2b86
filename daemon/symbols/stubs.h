/* Rules for the code that linkers, loaders and the kernel supply without call frame information. */
#pragma once

#include "symbols/rules.h"

struct rule stubs_rule(const struct code *code, uint64_t offset_bytes);
