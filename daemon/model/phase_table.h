/* Makes each path once, for phases that no agent reported as such. */
#pragma once

#include <stdbool.h>

#include "model/phase.h"

struct phase_table;

struct phase_table *phase_table_new(void);
void phase_table_free(struct phase_table *table);

/* The table owns what these two return. The name is valid UTF-8. */
struct phase_path *phase_table_child(struct phase_table *table, struct phase_path *parent,
                                     const char *name, enum phase_origin origin);
/* All of inner, nested in outer. If either is NULL, it returns the other. */
struct phase_path *phase_table_nest(struct phase_table *table, struct phase_path *outer,
                                    struct phase_path *inner);

/* Programs choose the names, so it starts afresh once it has grown large. Returns whether it did.
 */
bool phase_table_trim(struct phase_table *table);
