/* Finds the mappings of the addresses that one process's agent gives as sites. */
#pragma once

#include "collect/capture.h"
#include "model/site.h"

struct site_table;

/* It follows *space, and asks the sink for each site's file. Both must outlast its last use. */
struct site_table *site_table_new(uint32_t pid, struct address_space *const *space,
                                  const struct code_sink *code);
void site_table_free(struct site_table *table);

/* Before a mapping that was made at that time joins the space. */
void site_table_expect(struct site_table *table, const struct mapping *mapping, uint64_t time_ns);

/* For an address that was last called from at that time. The table owns the result. */
struct site *site_table_find(struct site_table *table, uint64_t address, bool may_be_entry,
                             uint64_t called_ns);

/* Tries again for the sites that came before their mappings were known. */
void site_table_retry(struct site_table *table);
