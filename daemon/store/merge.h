/* The SQL aggregate merge_stacks(amount, packed), which sums rows of stack_usage of one hour. */
#pragma once

#include "store/sql.h"

bool merge_register(sqlite3 *db, GError **error);
