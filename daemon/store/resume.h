/* Reads what was running when a store's last collector stopped. */
#pragma once

#include "model/window.h"
#include "store/statements.h"

/* Processes of another boot are left out. */
void resume_read(struct statements *statements, int64_t node, const char *boot_id,
                 struct resumption *resumption);
