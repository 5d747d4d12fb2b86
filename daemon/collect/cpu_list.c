#include "collect/cpu_list.h"

#include <stdint.h>
#include <stdlib.h>

GArray *cpu_list_parse(const char *list)
{
    GArray *cpus = g_array_new(FALSE, FALSE, sizeof(uint16_t));

    for (char *at = (char *)list; g_ascii_isdigit(*at); at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

        for (unsigned long cpu = first; cpu <= last && cpu < CPUS_MAX; cpu++)
            g_array_append_vals(cpus, &(uint16_t){ cpu }, 1);
    }
    return cpus;
}
