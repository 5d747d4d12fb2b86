/* The kernel's lists of CPUs, such as "0,4-7". */
#pragma once

#include <glib.h>

#define CPUS_MAX 8192

/* Returns uint16_t. */
GArray *cpu_list_parse(const char *list);
