/* Moves a cursor from a frame to its caller's. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/rules.h"

enum step {
    STEP_FAILED,
    STEP_RETURNED,    /* the program counter is a return address */
    STEP_INTERRUPTED, /* it is where a signal came */
    STEP_TOO_FAR,     /* the return address lies beyond the copy; the cursor is as it was */
};

/* is_exact: the frame was interrupted, rather than in a call. */
enum step step_plain(struct cursor *cursor, const struct rule *rule, bool is_exact);
enum step step_expressed(struct cursor *cursor, Dwarf_Frame *frame, bool is_exact);
/* Arm's. */
enum step step_sigreturn(struct cursor *cursor);
