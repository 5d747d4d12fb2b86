/* Finds the energy meters under SYS_ROOT/class/powercap. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct powercap_zone {
    char *zone;   /* its directory, such as intel-rapl:0:1 */
    char *domain; /* unique on the node: package-0, package-0/dram, psys */
    bool in_total;
    uint64_t range_uj; /* where the count wraps, or 0 if the zone does not say */
};

/* Returns struct powercap_zone *, each meter once. With none, the error says why. */
GPtrArray *powercap_find(const char *sys_root, GError **error);

/* Reads an open energy_uj file from its start. */
bool powercap_read_uj(int fd, uint64_t *count_uj, GError **error);
