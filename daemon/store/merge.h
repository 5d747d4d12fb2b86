/* The SQL aggregate merge_stacks(amount, energy_uj, packed), which sums an hour's stack rows. */
#pragma once

#include "store/sql.h"

bool merge_register(sqlite3 *db, GError **error);
